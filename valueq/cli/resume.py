"""`valueq resume`"""

import sys
from pathlib import Path

from valueq.cli.arguments import settings, settings_parser

HELP = """\
Usage: valueq resume DIR [steps=N | trials=N] [-j N] [hydra/launcher=NAME]

Goes on with a run from its last checkpoint, with every unfinished run of a sweep, or with a search.
steps=N extends runs to N steps in all, also after they have finished; trials=N extends a search.
A sweep goes on here, unless it is given a launcher again.

It imports the environment and the parts that the folder's config names.
"""
_LAUNCHER_KEYS = ("hydra/launcher", "hydra.launcher")


def main(arguments: list[str]) -> None:
    options = settings_parser("resume", "folder", jobs=True).parse_intermixed_args(arguments)
    folder, lines = options.folder, options.settings

    from valueq.cli import tuning
    from valueq.run.folder import CONFIG

    if tuning.is_search(folder):
        tuning.resume(folder, settings(lines, "trials").get("trials"), options.jobs)
    elif (folder / CONFIG).exists():
        _resume_run(folder, settings(lines, "steps").get("steps"))
    else:
        from valueq.cli import sweep
        from valueq.config.composing import Composer

        hydra = [line for line in lines if line.lstrip("+").startswith(_LAUNCHER_KEYS)]
        steps = settings([line for line in lines if line not in hydra], "steps").get("steps")
        sweep.resume(Composer(options.config_dir), folder, steps, hydra, options.jobs)


def _resume_run(folder: Path, steps: object) -> None:
    from valueq.cli import display
    from valueq.run.folder import read_result
    from valueq.run.training import resume

    before = read_result(folder)
    with display.progress() as show:
        finished = resume(folder, steps, show)
    if finished.result == before:
        print(f"{folder} has finished already. To train it further, give steps=N.", file=sys.stderr)
    display.summary(finished)
