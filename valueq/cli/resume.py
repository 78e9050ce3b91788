"""`valueq resume`"""

import sys
from pathlib import Path

from valueq.cli.arguments import settings, settings_parser

HELP = """\
Usage: valueq resume DIR [steps=N | trials=N] [-j N] [hydra/launcher=NAME]

Goes on with a run from its last checkpoint, with every unfinished run of a sweep, or with a search.
steps=N extends runs to N steps in all, also after they have finished; trials=N extends a search.
A run that was given a Python object takes its environment as env=my_module:MyEnv.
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
        _resume_run(folder, **settings(lines, "steps", "env"))
    else:
        from valueq.cli import sweep
        from valueq.config.composing import Composer

        hydra = [line for line in lines if line.lstrip("+").startswith(_LAUNCHER_KEYS)]
        steps = settings([line for line in lines if line not in hydra], "steps").get("steps")
        sweep.resume(Composer(options.config_dir), folder, steps, hydra, options.jobs)


def _resume_run(folder: Path, steps: object = None, env: object = None) -> None:
    from valueq.cli import display
    from valueq.envs.making import maker_of
    from valueq.run.folder import read_result
    from valueq.run.process import find_modules_in_working_directory
    from valueq.run.training import Hooks, resume

    find_modules_in_working_directory()
    before, maker = read_result(folder), None if env is None else maker_of(str(env))
    with display.progress() as show:
        finished = resume(folder, steps, Hooks(show, maker=maker))
    if finished.result == before:
        print(f"{folder} has finished already. To train it further, give steps=N.", file=sys.stderr)
    display.summary(finished)
