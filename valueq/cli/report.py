"""The command `valueq report`."""

import functools
from pathlib import Path
from typing import Any

from valueq.cli.arguments import Parser, as_number
from valueq.errors import UsageError, suggestion
from valueq.reports.options import Options
from valueq.settings import checked, kinds_of

HELP = """\
Usage: valueq report DIR... [key=value ...]

Groups the finished runs under the folders by what differs besides the seed. Prints a table, and
writes report.html, summary.csv and PNGs of curves. For one run, the page is about that run.

  out=DIR                   where to write; by default report/ in the first folder
  baseline=LABEL            the group that the others are compared with, as in baseline=algo=dqn
  metric=TAG                any logged curve, such as eval/return or info/sales
  x=steps|episodes|seconds  the horizontal axis
  xlim=A,B ylim=A,B         the limits of the axes; either may be left empty
  smooth=0.6                smoothing, as in TensorBoard
"""
_KEYS = ("out", "baseline", "metric", "x", "xlim", "ylim", "smooth")


def main(arguments: list[str]) -> None:
    parser = Parser("report")
    parser.add_argument("folders", nargs="+")
    folders, given = [], {}
    for word in parser.parse_args(arguments).folders:
        key, equals, text = word.partition("=")
        if equals and key in _KEYS:
            given[key] = text
        elif equals and key.isalpha() and not Path(word).exists():
            raise UsageError(f"There is no setting {key}.{suggestion(key, _KEYS)}")
        else:
            folders.append(Path(word))
    if not folders:
        raise UsageError("Name a folder of runs. See: valueq report --help")
    out = Path(given.pop("out")).expanduser() if "out" in given else folders[0] / "report"
    try:
        _report(folders, out, _options(given))
    except OSError as error:
        if isinstance(error, BrokenPipeError):
            raise
        raise UsageError(f"Cannot write to {out}: {error.strerror}. Choose another out=.") from None


def _options(given: dict[str, Any]) -> Options:
    for key in {"xlim", "ylim"} & given.keys():
        given[key] = [
            as_number(end) if end.strip() else None for end in given[key].strip("[]").split(",")
        ]
    given |= {"smooth": as_number(given["smooth"])} if "smooth" in given else {}
    kinds = kinds_of(Options)
    return Options(**{key: checked(key, value, kinds[key]) for key, value in given.items()})


def _report(folders: list[Path], out: Path, options: Options) -> None:
    from valueq.cli import display
    from valueq.reports import figures, page, table
    from valueq.reports.gathering import gather
    from valueq.storage import write_csv

    groups, left_out = gather(folders, _defaults, options.metric)
    reasons = [f"{folder}: {reason}" for folder, reason in left_out.items()]
    for reason in reasons:
        print(f"Left out {reason}")
    if not groups:
        wanted = f" with the curve {options.metric}" if options.metric else ""
        why = f" {next(iter(left_out.values()))}" if options.metric and left_out else ""
        raise UsageError(
            f"There is no finished run{wanted} under {', '.join(map(str, folders))}.{why}"
        )
    rows, scores = (
        table.summarize(groups, options.baseline),
        table.normalised(groups, not options.metric),
    )
    main_table = table.headings(options.baseline), [*map(table.cells, rows)]
    across = table.ACROSS_HEADINGS, [table.across_cells(*each) for each in scores.items()]
    display.table(*main_table)
    for note in table.notes(rows):
        print(note)
    if troubled := sum(bool(run.result.get("findings")) for each in groups for run in each.runs):
        print(f"Runs with findings, which the page lists: {troubled}.")
    if scores:
        display.table(*across)

    out.mkdir(parents=True, exist_ok=True)
    write_csv(out / "summary.csv", rows)
    curves, title = figures.write_curves(out, groups, options), "valueq report"
    if len(groups) == len(groups[0].runs) == 1 and not left_out:
        title = f"{groups[0].runs[0].result['algo']} on {groups[0].env}"
        parts = page.one_run(groups[0].runs[0], title, table.notes(rows), curves)
    else:
        profile = figures.write_profile(out, scores) if scores else None
        tables = page.Tables(options.metric, main_table, table.notes(rows), across, profile)
        parts = page.comparison(groups, tables, curves, reasons)
    (out / "report.html").write_text(page.document(title, parts), encoding="utf-8")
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
