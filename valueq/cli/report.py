"""The command `valueq report`."""

import functools
from pathlib import Path
from typing import Any

from valueq.cli.arguments import Parser
from valueq.errors import UsageError, suggestion

HELP = """\
Usage: valueq report DIR... [out=DIR]

Groups the finished runs under the folders by what differs besides the seed. Prints a table, and
writes report.html, summary.csv and a PNG of curves, by default to report/ in the first folder.
"""


def main(arguments: list[str]) -> None:
    parser = Parser("report")
    parser.add_argument("folders", nargs="+")
    words = parser.parse_args(arguments).folders
    folders = [Path(word) for word in words if not word.startswith("out=")]
    if not folders:
        raise UsageError("Name a folder of runs. See: valueq report --help")
    for word in words:
        key, equals, _ = word.partition("=")
        if equals and key != "out" and key.isalpha() and not Path(word).exists():
            raise UsageError(f"There is no setting {key}.{suggestion(key, ['out'])}")
    told = [word.removeprefix("out=") for word in words if word.startswith("out=")]
    out = Path(told[-1]).expanduser() if told else folders[0] / "report"

    from valueq.cli.display import table
    from valueq.reports import writing
    from valueq.reports.gathering import gather

    groups, left_out = gather(folders, _defaults)
    for folder, reason in left_out.items():
        print(f"Left out {folder}: {reason}")
    if not groups:
        raise UsageError(f"There is no finished run under {', '.join(map(str, folders))}.")
    rows = writing.summarize(groups)
    table(writing.HEADINGS, [writing.cells(row) for row in rows])
    for note in writing.notes(rows):
        print(note)
    try:
        out.mkdir(parents=True, exist_ok=True)
        writing.write_spreadsheet(out / "summary.csv", rows)
        writing.write_page(out / "report.html", rows, writing.write_figures(out, groups), left_out)
    except OSError as error:
        raise UsageError(f"Cannot write to {out}: {error.strerror}. Choose another out=.") from None
    print(f"Wrote {out / 'report.html'}, with summary.csv and the figures beside it.")


def _defaults(config: dict[str, Any]) -> dict[str, Any]:
    """Returns the config that a run's env, algorithm and choices of parts give by themselves.

    Its `choices` are the algorithm's own, so that a part which the user chose stands out.
    """
    chosen = config["choices"]
    lines = [f"{group}={chosen[group]}" for group in ("algo", "env") if group in chosen]
    lines += [f"data={config['data']['file']}"] if "data" in config else []
    usual = _composed(*lines).get("choices", {})
    lines += [f"{group}={name}" for group, name in chosen.items() if name != usual.get(group)]
    return _composed(*lines) | {"choices": usual} if usual else {}


@functools.cache
def _composed(*lines: str) -> dict[str, Any]:
    """Returns nothing for a user's own config files, so that all their differences are shown."""
    from valueq.config.composing import Composer
    from valueq.config.overrides import tidy

    try:
        return Composer().job([tidy(line) for line in lines]).config
    except UsageError:
        return {}
