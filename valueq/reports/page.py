"""A report as one self-contained page."""

import base64
import html
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from valueq.monitor.board import PICTURE
from valueq.reports.gathering import Finished, Group
from valueq.run.folder import config_text
from valueq.run.summary import summary

MOST_PICTURES = 200
_FINDING = 'p class="finding"'
_HEAD = """<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<style>
body { font: 15px system-ui, sans-serif; max-width: 72em; margin: 2em auto; padding: 0 1em }
body { overflow-wrap: anywhere } img { max-width: 100% } pre { white-space: pre-wrap }
table { border-collapse: collapse } summary { cursor: pointer; margin: .4em 0 }
td, th { padding: .3em .8em; border-bottom: 1px solid #ddd; text-align: right }
td:first-child, th:first-child { text-align: left } td:nth-child(n+3) { white-space: nowrap }
th { overflow-wrap: break-word } td:nth-child(2) { min-width: 9em }
.finding { border-left: 4px solid #c60; padding-left: .6em }
</style>"""


Table = tuple[Sequence[str], list[list[str]]]


class Tables(NamedTuple):
    metric: str | None
    groups: Table
    notes: list[str]
    across: Table
    profile: Path | None


def document(title: str, parts: Iterable[str]) -> str:
    return "\n".join([_HEAD, each("title", [title]), *parts])


def each(tag: str, texts: Iterable[object]) -> str:
    closing = tag.split()[0]
    return "".join(f"<{tag}>{html.escape(str(text))}</{closing}>" for text in texts)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    body = "".join(f"<tr>{each('td', row)}</tr>" for row in rows)
    return f"<table><tr>{each('th', headings)}</tr>{body}</table>"


def image(path: Path, alt: str) -> str:
    data = base64.b64encode(path.read_bytes()).decode()
    return f'<img alt="{alt}" src="data:image/png;base64,{data}">'


def one_run(run: Finished, title: str, notes: list[str], curves: list[Path]) -> Iterator[str]:
    yield each("h1", [title])
    yield each("pre", ["\n".join(summary(run.result | {"findings": []}))])
    yield each(_FINDING, [*notes, *run.result.get("findings", ())])
    yield "<h2>Training curves</h2>" + "".join(image(path, "Curves") for path in curves)
    if (run.folder / PICTURE).is_file():
        yield "<h2>Values and policy</h2>" + image(run.folder / PICTURE, "Values and policy")
    yield f"<details><summary>Settings</summary>{each('pre', [config_text(run.config)])}</details>"


def comparison(
    groups: list[Group], tables: Tables, curves: list[Path], left_out: list[str]
) -> Iterator[str]:
    yield each("h1", [f"Final {tables.metric or 'returns'}"]) + table(*tables.groups)
    yield each("p", tables.notes)
    yield (
        "<p>IQM is the mean of the middle half of the seeds. The last column compares a group with "
        "another on its environment. Intervals and bands are 95%, over seeds.</p>"
    )
    if tables.profile:
        yield "<h1>Across the environments</h1>" + table(*tables.across)
        yield (
            "<p>In each environment the best group's mean is 1, and 0 is a random policy's return "
            f"or, failing that, the worst run's score.</p>{image(tables.profile, 'Profile')}"
        )
    yield "<h1>Training curves</h1>" + "".join(image(path, "Curves") for path in curves)
    yield "<h1>Each run</h1>"
    yield from _every_run(groups)
    if left_out:
        yield f"<h1>Left out</h1><ul>{each('li', left_out)}</ul>"


def _every_run(groups: list[Group]) -> Iterator[str]:
    """Yields each group's findings and pictures, folded away."""
    pictures = MOST_PICTURES
    for group in groups:
        troubled = sum(bool(run.result.get("findings")) for run in group.runs)
        heading = f"{group.label} on {group.env}: {troubled} of {len(group.runs)} with findings"
        yield f"<details>{each('summary', [heading])}"
        for run in group.runs:
            yield each("p", [f"Seed {run.result['seed']} scored {run.score:.4g}, in {run.folder}"])
            yield each(_FINDING, run.result.get("findings", ()))
            if pictures and (run.folder / PICTURE).is_file():
                pictures -= 1
                yield image(run.folder / PICTURE, "Values and policy")
        yield "</details>"
