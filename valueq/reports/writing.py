"""A report's table, figures, spreadsheet and page."""

import base64
import csv
import html
import itertools
import math
import textwrap
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from valueq.reports import statistics
from valueq.reports.gathering import CURVES, Group

HEADINGS = ("group", "env", "seeds", "mean", "IQM [95%]", "P(beats the first) [95%]")
# More curves than this cannot be told apart, so they go on in a further figure.
CURVES_PER_FIGURE = 10
LEGEND_WIDTH = 60
_STYLE = """
body { font: 15px system-ui, sans-serif; max-width: 72em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse } img { max-width: 100% }
td, th { padding: .3em .8em; border-bottom: 1px solid #ddd; text-align: right }
td:first-child, th:first-child { text-align: left }
"""


def summarize(groups: list[Group]) -> list[dict[str, Any]]:
    """Returns a row for each group. Its baseline is the first group on the same environment."""
    baselines = {group.env: group for group in reversed(groups)}
    rows = []
    for group in groups:
        baseline, result = baselines[group.env], group.runs[0].result
        row = {"group": group.label, "algo": result["algo"], "env": group.env}
        row |= {"seeds": len(group.runs), "mean": float(group.scores.mean())}
        iqm, chance = statistics.interquartile_mean(group.scores), (math.nan,) * 3
        if group is not baseline:
            chance = statistics.probability_of_improvement(group.scores, baseline.scores)
        for name, estimate in (("iqm", iqm), ("improvement", chance)):
            row |= dict(zip((name, f"{name}_low", f"{name}_high"), estimate, strict=True))
        rows.append(row | {"baseline": baseline.label, "note": group.note})
    return rows


def cells(row: dict[str, Any]) -> list[str]:
    def with_interval(name: str, form: str) -> str:
        middle, low, high = (row[name + end] for end in ("", "_low", "_high"))
        interval = "" if math.isnan(low) else f" [{low:{form}}, {high:{form}}]"
        return "" if math.isnan(middle) else f"{middle:{form}}{interval}"

    plain = row["group"], row["env"], str(row["seeds"]), f"{row['mean']:.4g}"
    return [*plain, with_interval("iqm", ".4g"), with_interval("improvement", ".2f")]


def notes(rows: list[dict[str, Any]]) -> list[str]:
    """Returns a line for each group whose scores need a caution."""
    return [f"{row['group']} on {row['env']}: {row['note']}." for row in rows if row["note"]]


def write_spreadsheet(path: Path, rows: list[dict[str, Any]]) -> None:
    def cell(value: Any) -> Any:
        if isinstance(value, str):  # A spreadsheet would run these as formulas.
            return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
        return "" if math.isnan(value) else value

    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([list(rows[0]), *(map(cell, row.values()) for row in rows)])


def write_figures(folder: Path, groups: list[Group]) -> list[Path]:
    paths: list[Path] = []
    for env, same_env in itertools.groupby(groups, lambda group: group.env):
        remaining = list(same_env)
        for first in range(0, len(remaining), CURVES_PER_FIGURE):
            paths.append(folder / f"curves-{len(paths) + 1}.png")
            with matplotlib.rc_context({"text.parse_math": False}):
                figure = _figure(env, remaining[first : first + CURVES_PER_FIGURE])
                figure.savefig(paths[-1], dpi=110)
    return paths


def _figure(env: str, groups: list[Group]) -> Figure:
    figure = Figure((11, 4 + 0.11 * len(groups)), layout="constrained")
    figure.suptitle(env)
    lines = {}
    logged = {tag for group in groups for run in group.runs for tag in run.curves}
    tags = [tag for tag in CURVES if tag in logged][:2] or [*CURVES][:1]
    for axes, tag in zip(figure.subplots(1, len(tags), squeeze=False)[0], tags, strict=True):
        for number, group in enumerate(groups):
            if curves := [run.curves[tag] for run in group.runs if tag in run.curves]:
                steps, mean, low, high = statistics.band(curves)
                label = f"{group.label} (n={len(group.runs)})"
                (lines[label],) = axes.plot(steps, mean, f"C{number}")
                axes.fill_between(steps, low, high, color=f"C{number}", alpha=0.15, linewidth=0)
        axes.set(xlabel="steps", ylabel=CURVES[tag])
        axes.spines[["top", "right"]].set_visible(False)
    names = [textwrap.fill(name, LEGEND_WIDTH) for name in lines]
    figure.legend(lines.values(), names, loc="outside lower center", ncols=2, frameon=False)
    return figure


def write_page(
    path: Path, rows: list[dict[str, Any]], figures: list[Path], left_out: dict[Path, str]
) -> None:
    def each(tag: str, texts: Any) -> str:
        return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

    body = "".join(f"<tr>{each('td', cells(row))}</tr>" for row in rows)
    images = (base64.b64encode(figure.read_bytes()).decode() for figure in figures)
    parts = [
        f'<!doctype html><meta charset="utf-8"><title>valueq report</title><style>{_STYLE}</style>',
        f"<h1>Final returns</h1><table><tr>{each('th', HEADINGS)}</tr>{body}</table>",
        each("p", notes(rows)),
        "<p>IQM is the mean of the middle half of the seeds. The last column compares a group with "
        "the first on its environment. Intervals and bands are 95%, over seeds.</p>",
        "<h1>Training curves</h1>",
        *(f'<img alt="Return and TD error" src="data:image/png;base64,{data}">' for data in images),
    ]
    if left_out:
        reasons = (f"{folder}: {reason}" for folder, reason in left_out.items())
        parts.append(f"<h1>Left out</h1><ul>{each('li', reasons)}</ul>")
    path.write_text("\n".join(parts), encoding="utf-8")
