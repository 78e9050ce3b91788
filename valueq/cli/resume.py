"""`valueq resume`"""

from pathlib import Path

from valueq.cli.arguments import Parser, settings

HELP = """\
Usage: valueq resume DIR [steps=N] [-j N]

Goes on with a run from its last checkpoint, or with every unfinished run of a sweep.
steps=N extends to N steps in all, also after a run has finished.

It imports the environment and the parts that the folder's config names.
"""


def main(arguments: list[str]) -> None:
    parser = Parser("resume")
    parser.add_argument("folder", type=Path)
    parser.add_argument("settings", nargs="*")
    parser.add_argument("-j", "--jobs", type=int)
    options = parser.parse_intermixed_args(arguments)
    steps = settings(options.settings, "steps").get("steps")

    from valueq.cli import display, sweep

    if sweep.is_sweep(options.folder):
        sweep.resume(options.folder, steps, options.jobs)
        return
    from valueq.runs.training import resume

    with display.progress() as show:
        finished = resume(options.folder, steps, show)
    display.summary(finished)
