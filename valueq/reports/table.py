"""A report's tables: of each group, and of each group across the environments."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from valueq.errors import UsageError
from valueq.reports import statistics
from valueq.reports.gathering import Group

HEADINGS = ("group", "env", "seeds", "mean", "IQM [95%]", "P(beats the first) [95%]")
ACROSS_HEADINGS = ("group", "envs", "runs", "normalised mean", "normalised IQM [95%]")


def headings(baseline: str | None) -> list[str]:
    return [each.replace("the first", "the baseline") if baseline else each for each in HEADINGS]


def summarize(groups: list[Group], wanted: str | None = None) -> list[dict[str, Any]]:
    """Returns a row for each group. Its baseline is the one on the same environment whose label
    has all the `wanted` words and the fewest others, or else the first."""
    words = set((wanted or "").replace(",", " ").split())
    named = [
        each for each in groups if words <= {*each.label.replace(",", " ").split(), *_names(each)}
    ]
    if not named:
        labels = "; ".join(dict.fromkeys(each.label for each in groups))
        raise UsageError(f"No group is {wanted}. The groups are: {labels}")
    named.sort(key=lambda each: len(each.label.split()) * bool(words))
    baselines = {group.env: group for group in reversed(named + groups)}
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


def normalised(groups: list[Group], is_return: bool) -> dict[str, list[np.ndarray]]:
    """Returns the scores of each group that ran on all of several environments, for each of those.

    The best group's mean becomes 1. A random policy's return, or failing that the worst run, is 0.
    """
    by_env, scores = defaultdict(list), defaultdict(list)
    for group in groups:
        by_env[group.env].append(group)
    for members in by_env.values() if len(by_env) > 1 else ():
        best = max(each.scores.mean() for each in members)
        results = [run.result for each in members for run in each.runs if is_return]
        levels = [each["random_return"] for each in results if "random_return" in each]
        worst = min(each.scores.min() for each in members)
        zero = np.mean(levels) if levels and np.mean(levels) < best else worst
        for each in members:
            scores[each.label].append((each.scores - zero) / ((best - zero) or 1))
    return {label: each for label, each in scores.items() if len(each) == len(by_env)}


def cells(row: dict[str, Any]) -> list[str]:
    def estimate(name: str) -> statistics.Estimate:
        return row[name], row[f"{name}_low"], row[f"{name}_high"]

    plain = row["group"], row["env"], str(row["seeds"]), f"{row['mean']:.4g}"
    return [*plain, _text(estimate("iqm"), ".4g"), _text(estimate("improvement"), ".2f")]


def across_cells(label: str, by_env: list[np.ndarray]) -> list[str]:
    mean = np.mean([each.mean() for each in by_env])
    counts = str(len(by_env)), str(sum(map(len, by_env)))
    return [
        label,
        *counts,
        f"{mean:.2f}",
        _text(statistics.pooled_interquartile_mean(by_env), ".2f"),
    ]


def notes(rows: list[dict[str, Any]]) -> list[str]:
    """Returns a line for each group whose scores need a caution."""
    return [f"{row['group']} on {row['env']}: {row['note']}." for row in rows if row["note"]]


def _text(estimate: statistics.Estimate, form: str) -> str:
    middle, low, high = estimate
    interval = "" if math.isnan(low) else f" [{low:{form}}, {high:{form}}]"
    return "" if math.isnan(middle) else f"{middle:{form}}{interval}"


def _names(group: Group) -> set[str]:
    """Returns other words that a group answers to: any setting, and its algorithm's name."""
    settings = group.runs[0].settings
    return {f"{key}={value}" for key, value in settings.items()} | {settings["algo"]}
