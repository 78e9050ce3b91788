"""`valueq predict`"""

from valueq.cli.arguments import data_section, path, settings, settings_parser

HELP = """\
Usage: valueq predict RUN data=FILE out=FILE [data.KEY=VALUE ...] [which=final|best]

Copies a table to a .csv or a .parquet, with the policy's action for each row as policy_action.
The table needs the policy's state and any masks; with env.history, its episodes and actions too.
Needs the data extra. A policy with code of its own needs trust=true.
"""


def main(arguments: list[str]) -> None:
    options = settings_parser("predict", "run").parse_args(arguments)
    data, lines = data_section(options.settings, is_needed=True)
    given = settings(lines, "data", "out", "which", "trust")
    out = path(given, "out")

    from valueq.run.applying import PREDICTED, predict

    rows = predict(options.run, data, out, given.get("which", "final"), given.get("trust", False))
    print(f"Wrote {out}: {rows:,} rows, with the column {PREDICTED}.")
