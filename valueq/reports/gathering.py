"""Finding finished runs, reading their curves, and grouping those that differ by seed alone."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from valueq.errors import UsageError, suggestion
from valueq.monitor.board import read_curves
from valueq.reports import labels
from valueq.run import folder as files

CURVES = {
    "train/return": "return",
    "eval/return": "greedy return",
    "train/td_error": "TD error",
    "train/loss": "loss",
}
# For each other axis, the curve of the number of steps in one of its units.
PACES = {"episodes": "train/episode_length", "seconds": "time/steps_per_second"}


@dataclass
class Finished:
    folder: Path
    config: dict[str, Any]
    result: dict[str, Any]
    curves: dict[str, np.ndarray]  # By tag: rows of (step, value).
    score: float  # The final return, or the last value of the chosen metric.

    @property
    def settings(self) -> labels.Settings:
        """The settings that runs must share to count as seeds of one group."""
        settings = labels.settings_of(self.config)
        if digest := self.result.get("env_sha256"):
            settings[labels.CONTENTS] = str(digest)
        elif str(settings.get("env")).lower().endswith(".npz"):
            # Where no digest was stored, the file's optimal value tells its contents apart.
            optimum = self.result.get("model", {}).get("optimal_value")
            settings |= {} if optimum is None else {labels.OPTIMUM: f"{optimum:.7g}"}
        return settings


@dataclass
class Group:
    label: str
    runs: list[Finished]

    @property
    def env(self) -> str:
        return self.runs[0].result["env"] or self.runs[0].settings["env"]

    @property
    def scores(self) -> np.ndarray:
        return np.array([run.score for run in self.runs])

    @property
    def note(self) -> str:
        """A caution about the scores, or "" if they need none."""
        scores = [run.result["eval"] for run in self.runs]
        counts = {
            "had evaluations cut": sum(bool(each and each.get("cut")) for each in scores),
            "are estimated from the log, and discounted": scores.count(None),
            "did not converge": sum(run.result.get("converged") is False for run in self.runs),
        }
        return "; ".join(f"{n} of {len(self.runs)} {what}" for what, n in counts.items() if n)


def gather(
    folders: Sequence[Path], defaults: labels.Defaults, metric: str | None = None
) -> tuple[list[Group], dict[Path, str]]:
    """Returns the groups, and the reason for each run that was left out."""
    for folder in folders:
        if not folder.is_dir():
            raise UsageError(f"There is no folder {folder}.")
    found = {
        path.parent.resolve(): path.parent
        for top in folders
        for path in sorted(top.rglob(files.CONFIG))
    }
    by_settings: dict[frozenset, dict[int, Finished]] = defaultdict(dict)
    left_out = {}
    for folder in found.values():
        try:
            run = _read(folder, metric)
        except UsageError as error:
            left_out[folder] = str(error)
            continue
        seeds = by_settings[frozenset(run.settings.items())]
        first = seeds.setdefault(run.result["seed"], run)
        if first is not run:
            left_out[folder] = f"It repeats {first.folder}, seed and all."
    members = [list(seeds.values()) for seeds in by_settings.values()]
    names = labels.label(
        [runs[0].settings for runs in members],
        [labels.settings_of(defaults(runs[0].config)) for runs in members],
    )
    groups = [Group(name, runs) for name, runs in zip(names, members, strict=True)]
    return sorted(groups, key=lambda group: group.env), left_out


def _read(folder: Path, metric: str | None) -> Finished:
    config, result = files.read_config(folder), files.read_result(folder)
    if not result or result["status"] != "finished":
        raise UsageError(f"It has not finished ({result['status'] if result else 'no result'}).")
    curves = read_curves(folder, [*([metric] if metric else CURVES), *PACES.values()])
    if metric and metric not in curves:
        tags = read_curves(folder)
        hint = suggestion(metric, tags, 0.8) or f" It has {', '.join(sorted(tags))}."
        raise UsageError(f"It has no curve {metric}.{hint}")
    score = float(curves[metric][-1, 1]) if metric else files.score_of(result)
    if math.isnan(score):
        raise UsageError("It has neither an environment nor held-out episodes, and so no score.")
    return Finished(folder, config, result, curves, score)
