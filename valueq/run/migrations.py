"""Reading what earlier versions stored. No other module knows an old name or layout.

Version 1 named parts by their modules' paths, and its checkpoint mirrored the learner's attributes.
Its policy files and results are read as they are.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import valueq
from valueq.monitor.records import records_in
from valueq.storage import open_arrays

_RENAMED = {
    "Distillation": "RND",
    "Curiosity": "ICM",
    "ModelBasedQ": "GradientQ",
    "automatic": "auto_features",
}
_ATTRIBUTES = {"openings": "first_obs", "oddities": "whole_next_obs", "beta": "annealed_beta"}
# Arrays whose size is settled when a run is built.
_FIXED_ARRAYS = ("tree", "tables", "weights", "counts", "pairs", "seen", "q", "v")


def config(stored: Any) -> Any:
    """Returns a config, or a section of one, with today's names."""
    if not isinstance(stored, dict):
        return stored
    return {
        key: _target(value) if key == "_target_" else config(value) for key, value in stored.items()
    }


def checkpoint(
    header: dict[str, Any], arrays: dict[str, np.ndarray], folder: Path, settings: dict[str, Any]
) -> dict[str, Any]:
    """Returns the header of a version 1 checkpoint in today's form, with its state decoded.

    It recorded neither settings nor spaces, so those come from the run's curves and policies.
    """
    old = _decoded(header["state"], arrays)
    learner = old.pop("learner")
    parts = [name for name in learner if f"{name}._target_" in settings]
    state = old | {name: each for name in parts if (each := learner.pop(name)) is not None}
    state["algo"] = _learner(learner, settings["env.num_envs"])
    state["monitor"] = {name: each for name, each in state["monitor"].items() if each}
    state["training"] = {name: state.pop(name) for name in ("seconds", "is_done")}
    if support := state.get("loss", {}).get("readout"):
        support["support"] = tuple(support["support"])
    policies = (path for name in ("policy", "best") for path in folder.glob(f"{name}.safetensors"))
    logged = _logged_settings(folder)
    return {
        "state": state,
        "settings": {key: logged.get(key, value) for key, value in settings.items()},
        "spaces": next((open_arrays(path)[1]["spaces"] for path in policies), None),
        "env_sha256": None,
        "shapes": dict(_fixed_shapes(state, ())),
    }


def _target(path: Any) -> Any:
    name = str(path).rpartition(".")[2]
    name = _RENAMED.get(name, name)
    return f"valueq.{name}" if str(path).startswith("valueq.") and name in valueq.HOMES else path


def _learner(state: dict[str, Any], copies: int) -> dict[str, Any]:
    if (window := state.get("recent")) and copies > 1:  # It was sized for one environment.
        oldest, rows = window["added"], window["records"]
        state["recent"] = {"added": len(rows), "records": np.roll(rows, -oldest, axis=0)}
    if "next_calibration" not in state:
        return state
    state["calibration"] = {"next_step": state.pop("next_calibration")}
    nets = state["nets"]
    if "playing" in state:  # An ensemble, whose prior came last.
        state["nets"] = [{"trained": net, "prior": nets[-1]} for net in nets[:-1]]
    if "learned_from" in state:
        state["online"] = nets[0]
    return state


def _decoded(state: Any, arrays: dict[str, np.ndarray]) -> Any:
    match state:
        case {"$array": name}:
            return arrays[name]
        case {"pairs": pairs}:
            return {_ATTRIBUTES.get(key, key): _decoded(each, arrays) for key, each in pairs}
        case list():
            return [_decoded(each, arrays) for each in state]
    return state


def _fixed_shapes(state: Any, path: tuple[Any, ...]) -> Iterator[tuple[str, list[int]]]:
    if isinstance(state, np.ndarray) and path[-1] in _FIXED_ARRAYS:
        yield ".".join(map(str, path)), list(state.shape)
    elif isinstance(state, dict | list):
        for key, each in state.items() if isinstance(state, dict) else enumerate(state):
            yield from _fixed_shapes(each, (*path, key))


def _logged_settings(folder: Path) -> dict[str, Any]:
    """Returns the hyperparameters that the run last wrote for TensorBoard, if those are there."""
    from tensorboard.compat.proto.event_pb2 import Event  # Slow to import, and seldom needed.
    from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

    for path in sorted(folder.glob("events.out.tfevents.*"))[-1:]:
        for event in map(Event.FromString, records_in(path.read_bytes())):
            for value in event.summary.value[:1]:
                data = HParamsPluginData.FromString(value.metadata.plugin_data.content)
                hparams = data.session_start_info.hparams.items()
                values = {key: getattr(each, each.WhichOneof("kind")) for key, each in hparams}
                values.pop("env.id", None)  # An .npz file may have moved.
                return {key: _setting(each) for key, each in values.items()}
    return {}


def _setting(logged: Any) -> Any:
    if isinstance(logged, float) and logged.is_integer():
        return int(logged)
    return None if logged == "None" else logged
