"""Finding finished runs, reading their curves, and grouping those that differ by seed alone."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event

from valueq.errors import UsageError
from valueq.runs import folder as files
from valueq.runs.records import records_in

CURVES = {"train/return": "return", "train/td_error": "TD error"}
# These change how a run is carried out or watched, and not what it learns.
_INCIDENTAL = ("seed", "threads", "log_every", "checkpoint.every", "eval.every")


@dataclass
class Finished:
    folder: Path
    settings: dict[str, Any]
    result: dict[str, Any]
    curves: dict[str, np.ndarray]  # By tag: rows of (step, value).


@dataclass
class Group:
    label: str
    runs: list[Finished]

    @property
    def env(self) -> str:
        return self.runs[0].result["env"]

    @property
    def scores(self) -> np.ndarray:
        return np.array([run.result["eval"]["mean"] for run in self.runs])


def gather(folders: Sequence[Path]) -> tuple[list[Group], dict[Path, str]]:
    """The groups, and the reason for each run that was left out."""
    for folder in folders:
        if not folder.is_dir():
            raise UsageError(f"There is no folder {folder}.")
    found = {
        path.parent.resolve(): path.parent
        for top in folders
        for path in sorted(top.rglob(files.CONFIG))
    }
    by_settings: dict[str, dict[int, Finished]] = defaultdict(dict)
    left_out = {}
    for folder in found.values():
        try:
            run = _read(folder)
        except UsageError as error:
            left_out[folder] = str(error)
            continue
        seeds = by_settings[repr(sorted(run.settings.items()))]
        first = seeds.setdefault(run.result["seed"], run)
        if first is not run:
            left_out[folder] = f"It repeats {first.folder}, seed and all."
    members = [list(seeds.values()) for seeds in by_settings.values()]
    labels = _labels([runs[0].settings for runs in members])
    groups = [Group(label, runs) for label, runs in zip(labels, members, strict=True)]
    return sorted(groups, key=lambda group: group.env), left_out


def _read(folder: Path) -> Finished:
    config, result = files.read_config(folder), files.read_result(folder)
    if not result or result["status"] != "finished":
        raise UsageError(f"It has not finished ({result['status'] if result else 'no result'}).")
    settings = {key: value for key, value in files.flatten(config) if key not in _INCIDENTAL}
    settings["env"] = settings.pop("env.id")
    return Finished(folder, settings, result, read_curves(folder))


def read_curves(folder: Path, tags: Iterable[str] = CURVES) -> dict[str, np.ndarray]:
    points: dict[str, dict[int, float]] = {tag: {} for tag in tags}
    for path in sorted(folder.glob("events.out.tfevents.*")):
        for event in _events(path):
            if event.HasField("session_log"):  # A resume: the points from here on were lost.
                points = {
                    tag: {s: v for s, v in old.items() if s < event.step}
                    for tag, old in points.items()
                }
            for value in event.summary.value:
                if value.tag in points:
                    points[value.tag][event.step] = value.simple_value
    return {tag: np.array(sorted(curve.items())) for tag, curve in points.items() if curve}


def _events(path: Path) -> Iterator[Any]:
    try:
        yield from map(Event.FromString, records_in(path.read_bytes()))
    except ValueError:
        raise UsageError(f"{path.name} is damaged.") from None


def _labels(settings: list[dict[str, Any]]) -> list[str]:
    """By the fewest keys that tell the groups apart, with choices such as `algo` first."""
    keys = sorted(
        {key for each in settings for key in each},
        key=lambda key: (key != "env", key != "algo", "." in key or key == "steps", key),
    )
    chosen: list[str] = []

    def kinds(keys: list[str]) -> int:
        return len({tuple(each.get(key) for key in keys) for each in settings})

    for key in keys:
        if kinds([*chosen, key]) > kinds(chosen):
            chosen.append(key)
    shown = [key for key in chosen if key != "env"] or ["algo"]
    return [
        " ".join(f"{key}={each[key]}" for key in shown if key in each) or "default"
        for each in settings
    ]
