"""`valueq eval`"""

from valueq.cli.arguments import settings, settings_parser

HELP = """\
Usage: valueq eval RUN [episodes=100] [seed=N] [which=final|best] [video=FILE] [trust=true]

Scores a run's greedy policy on fresh episodes, with a 95% interval for the mean.
video=FILE.gif or FILE.mp4 records the first episode, and needs the video extra.

It imports the environment and the wrappers that the folder's config names. A policy with code of
its own, such as your network class, also needs trust=true.
"""


def main(arguments: list[str]) -> None:
    options = settings_parser("eval", "run").parse_args(arguments)
    given = settings(options.settings, "episodes", "seed", "which", "video", "trust")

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
