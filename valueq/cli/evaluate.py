"""`valueq eval`"""

from pathlib import Path
from typing import Any

from valueq.cli.arguments import data_section, settings, settings_parser

HELP = """\
Usage: valueq eval RUN [episodes=100] [seed=N] [which=final|best] [video=FILE] [trust=true]
       valueq eval RUN data=FILE [data.KEY=VALUE ...]

Scores a run's greedy policy on fresh episodes, with a 95% interval for the mean.
video=FILE.gif or FILE.mp4 records the first episode, and needs the video extra.
With data=, it plays nothing, and estimates the policy's value from that log.

It imports the environment and the wrappers that the folder's config names. A policy with code of
its own, such as your network class, also needs trust=true.
"""


def main(arguments: list[str]) -> None:
    options = settings_parser("eval", "run").parse_args(arguments)
    data, lines = data_section(options.settings)
    if data:
        return _from_log(options.run, data, settings(lines, "which", "trust"))
    given = settings(lines, "episodes", "seed", "which", "video", "trust", "data")

    from valueq.cli.display import number
    from valueq.run.scoring import interval, score_run

    score = score_run(options.run, **given)
    summary, bounds = score.summary(), interval(score.returns)
    spread = f"{number(score.mean)} +/- {number(summary['std'])}"
    line = f"return {spread} over {summary['episodes']} episodes"
    print(line + (f", 95% interval {number(bounds[0])} to {number(bounds[1])}" if bounds else ""))
    if "wrapped_mean" in summary:
        print(f"Through the wrappers, the return is {number(summary['wrapped_mean'])}.")
    if score.cut:
        print(score.cut_note())
    if "video" in given:
        print(f"Recorded {given['video']}")


def _from_log(run: Path, data: dict[str, Any], given: dict[str, Any]) -> None:
    from valueq.cli.display import estimate
    from valueq.run.applying import estimate_run

    estimate(estimate_run(run, data, given.get("which", "final"), given.get("trust", False)))
