"""A report's curves."""

import itertools
import textwrap
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from scipy.signal import lfilter

from valueq.errors import UsageError
from valueq.reports import statistics
from valueq.reports.gathering import CURVES, PACES, Finished, Group
from valueq.reports.options import Options

LEGEND_WIDTH, TITLE_WIDTH = 60, 100
# More curves than this cannot be told apart, so they go on in a further figure.
STYLES = [(f"C{colour}", line) for line in ("-", "--") for colour in range(10)][:12]
_PLAIN_TEXT: Any = {"text.parse_math": False}


def write_curves(folder: Path, groups: list[Group], options: Options) -> list[Path]:
    paths: list[Path] = []
    for env, same_env in itertools.groupby(groups, lambda group: group.env):
        remaining = list(same_env)
        for first in range(0, len(remaining), len(STYLES)):
            paths.append(folder / f"curves-{len(paths) + 1}.png")
            with matplotlib.rc_context(_PLAIN_TEXT):
                _curves(env, remaining[first : first + len(STYLES)], options).savefig(
                    paths[-1], dpi=110
                )
    return paths


def write_profile(folder: Path, scores: dict[str, list[np.ndarray]]) -> Path:
    """Draws the share of runs above each normalised score. Every environment counts the same."""
    everything = np.concatenate([each for by_env in scores.values() for each in by_env])
    marks = np.linspace(max(min(everything.min(), 0), -1) - 0.02, everything.max() + 0.02, 400)
    with matplotlib.rc_context(_PLAIN_TEXT):
        figure = Figure((11, 4 + _legend_height(list(scores))), layout="constrained")
        axes, lines = figure.subplots(), {}
        for (label, by_env), (colour, dashes) in zip(scores.items(), itertools.cycle(STYLES)):
            shares = np.mean([(each > marks[:, None]).mean(axis=1) for each in by_env], axis=0)
            (lines[label],) = axes.plot(marks, shares, color=colour, linestyle=dashes)
        axes.set(
            xlabel="normalised score", ylabel="share of runs above it", title="Performance profile"
        )
        axes.spines[["top", "right"]].set_visible(False)
        _legend(figure, lines)
        figure.savefig(path := folder / "profile.png", dpi=110)
    return path


def _curves(env: str, groups: list[Group], options: Options) -> Figure:
    figure = Figure((11, 4 + _legend_height([each.label for each in groups])), layout="constrained")
    figure.suptitle(textwrap.fill(env, TITLE_WIDTH))
    runs = [run for group in groups for run in group.runs]
    logged = {tag for run in runs for tag, curve in run.curves.items() if len(curve) > 1}
    logged -= {"train/loss"} if "train/td_error" in logged else set()
    tags = [options.metric] if options.metric else [tag for tag in CURVES if tag in logged]
    tags, lines = tags or [*CURVES][:1], {}
    for axes, tag in zip(figure.subplots(1, len(tags), squeeze=False)[0], tags, strict=True):
        for group, (colour, dashes) in zip(groups, STYLES, strict=False):
            if curves := [_along(run, tag, options) for run in group.runs if tag in run.curves]:
                x, mean, low, high = statistics.band(curves)
                label, marker = f"{group.label} (n={len(group.runs)})", "o" if x[0] == x[-1] else ""
                (lines[label],) = axes.plot(x, mean, color=colour, linestyle=dashes, marker=marker)
                # The band of two seeds can be so wide that it would flatten every curve.
                seen = np.concatenate(curves)[:, 1]
                low, high = np.clip([low, high], seen.min(), seen.max())
                axes.fill_between(x, low, high, color=colour, alpha=0.12, linewidth=0)
        levels = [run.result["random_return"] for run in runs if "random_return" in run.result]
        if levels and tag.endswith("/return"):
            lines["a random policy"] = axes.axhline(np.mean(levels), color="black", linestyle=":")
        axes.set(xlabel=options.x, ylabel=CURVES.get(tag, tag), xlim=options.xlim)
        axes.set_ylim(options.ylim if tag == tags[0] or tag.endswith("/return") else (None, None))
        axes.locator_params(axis="x", nbins=12 // len(tags) + 1)
        axes.spines[["top", "right"]].set_visible(False)
    _legend(figure, lines)
    return figure


def _along(run: Finished, tag: str, options: Options) -> np.ndarray:
    """Returns a curve, smoothed as TensorBoard does it, against the chosen axis."""
    steps, values = run.curves[tag].T
    decay = [1, -options.smooth]
    smoothed = lfilter([1], decay, values) / lfilter([1], decay, np.ones(len(values)))
    if options.x == "steps":
        return np.column_stack([steps, smoothed])
    if (pace := run.curves.get(PACES[options.x])) is None:
        raise UsageError(f"{run.folder} played no episodes, so use x=steps or x=seconds.")
    ends, steps_in_each = pace.T
    totals = np.cumsum(np.diff(ends, prepend=0) / steps_in_each)
    return np.column_stack([np.interp(steps, [0, *ends], [0, *totals]), smoothed])


def _legend_height(labels: list[str]) -> float:
    return 0.1 * sum(len(textwrap.wrap(label, LEGEND_WIDTH)) + 0.3 for label in labels)


def _legend(figure: Figure, lines: dict[str, Any]) -> None:
    names = [textwrap.fill(name, LEGEND_WIDTH) for name in lines]
    figure.legend(lines.values(), names, loc="outside lower center", ncols=2, frameon=False)
