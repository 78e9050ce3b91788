"""`valueq collect`"""

from valueq.cli.arguments import path, settings, settings_parser

HELP = """\
Usage: valueq collect RUN out=FILE [steps=10000] [epsilon=0] [seed=0] [which=final|best]

Plays a run's policy in its environment, and writes a log that `valueq train data=` reads.
FILE is a .csv, a .parquet, or a new folder for a Minari data set. Needs the data extra.

epsilon is the chance of a random legal action. A log without any shows nothing of the actions that
the policy passes over. A policy with code of its own needs trust=true.
"""


def main(arguments: list[str]) -> None:
    options = settings_parser("collect", "run").parse_args(arguments)
    given = settings(options.settings, "out", "steps", "epsilon", "seed", "which", "trust")
    out = path(given, "out")

    from valueq.run.collecting import collect

    episodes = collect(options.run, out, **given)
    rows = sum(len(each["rewards"]) for each in episodes)
    print(f"Wrote {out}: {rows:,} rows in {len(episodes):,} episodes.")
