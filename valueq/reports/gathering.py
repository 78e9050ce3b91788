"""Finding finished runs, reading their curves, and grouping those that differ by seed alone."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event

from valueq.errors import UsageError
from valueq.monitor.records import records_in
from valueq.reports import labels
from valueq.run import folder as files

CURVES = {"train/return": "return", "train/td_error": "TD error", "train/q_mean": "mean Q"}


@dataclass
class Finished:
    folder: Path
    config: dict[str, Any]
    result: dict[str, Any]
    curves: dict[str, np.ndarray]  # By tag: rows of (step, value).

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
        return self.runs[0].settings["env"]

    @property
    def scores(self) -> np.ndarray:
        return np.array([files.score_of(run.result) for run in self.runs])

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
    folders: Sequence[Path], defaults: labels.Defaults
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
            run = _read(folder)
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


def _read(folder: Path) -> Finished:
    config, result = files.read_config(folder), files.read_result(folder)
    if not result or result["status"] != "finished":
        raise UsageError(f"It has not finished ({result['status'] if result else 'no result'}).")
    if math.isnan(files.score_of(result)):
        raise UsageError("It has neither an environment nor held-out episodes, and so no score.")
    return Finished(folder, config, result, read_curves(folder))


def read_curves(folder: Path, tags: Iterable[str] = CURVES) -> dict[str, np.ndarray]:
    points: dict[str, dict[int, float]] = {tag: {} for tag in tags}
    for path in sorted(folder.glob("events.out.tfevents.*")):
        try:
            events = [Event.FromString(record) for record in records_in(path.read_bytes())]
        except ValueError:
            raise UsageError(f"{path.name} is damaged.") from None
        for event in events:
            if event.HasField("session_log"):  # A resume: the points from here on were lost.
                points = {
                    tag: {s: v for s, v in old.items() if s < event.step}
                    for tag, old in points.items()
                }
            for value in event.summary.value:
                if value.tag in points:
                    points[value.tag][event.step] = value.simple_value
    return {tag: np.array(sorted(curve.items())) for tag, curve in points.items() if curve}
