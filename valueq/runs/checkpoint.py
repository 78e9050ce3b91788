"""Checkpoints. A part lists the attributes that change in `STATE`, or has `state` and `restore`.

Arrays are restored in place, because parts hold views of them. A ring lists in `GROWING` those
that it fills from the front, and only their first `added` rows are written.
"""

from pathlib import Path
from typing import Any

import numpy as np

from valueq.errors import UsageError
from valueq.runs.files import read_arrays, write_arrays

FILE_NAME = "checkpoint.safetensors"
_ARRAY = "$array"


def save(folder: Path, root: Any) -> None:
    arrays: dict[str, np.ndarray] = {}
    write_arrays(folder / FILE_NAME, {"state": _flatten(snapshot(root), arrays)}, arrays)


def load(folder: Path, root: Any) -> None:
    path = folder / FILE_NAME
    header, arrays = read_arrays(path)
    try:
        restore(root, _unflatten(header["state"], arrays))
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"{path} does not fit this run's config.yaml ({error!r}).") from error


def snapshot(value: Any) -> Any:
    """Plain data and arrays. None stands for a part that has no state."""
    if isinstance(value, np.ndarray):
        return (
            value.view(np.uint8).reshape(len(value), value.itemsize) if value.dtype.names else value
        )
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, list | tuple):
        return [snapshot(each) for each in value]
    if isinstance(value, dict):
        return {key: snapshot(each) for key, each in value.items()}
    if _is_tensor(value):
        return value.numpy(force=True)
    if hasattr(value, "restore"):
        return snapshot(value.state())
    if hasattr(value, "STATE"):
        state = {name: snapshot(getattr(value, name)) for name in value.STATE}
        return state | {name: state[name][: value.added] for name in getattr(value, "GROWING", ())}
    return value if isinstance(value, int | float | str) else None


def restore(value: Any, saved: Any) -> Any:
    """Returns `value` in the saved state or, where it cannot be changed, its replacement."""
    if isinstance(value, np.ndarray):
        saved = saved.view(value.dtype)[:, 0] if value.dtype.names else saved
        if saved.shape[1:] != value.shape[1:]:
            raise ValueError(f"an array has shape {saved.shape}, not {value.shape}")
        if saved.shape != value.shape:
            return saved
        value[...] = saved
    elif isinstance(value, np.random.Generator):
        value.bit_generator.state = saved
    elif _is_tensor(value):
        value.detach().copy_(value.new_tensor(saved))
    elif hasattr(value, "restore"):
        value.restore(saved)
    elif hasattr(value, "STATE"):
        for name in value.STATE:
            if name in getattr(value, "GROWING", ()):
                restore(getattr(value, name)[: len(saved[name])], saved[name])
            else:
                setattr(value, name, restore(getattr(value, name), saved[name]))
    elif isinstance(value, list | tuple):
        return type(value)(restore(each, state) for each, state in zip(value, saved, strict=True))
    elif saved is not None:
        return saved
    return value


def _is_tensor(value: Any) -> bool:
    return hasattr(value, "new_tensor")  # Without importing torch, which a table does not need.


def _flatten(state: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Moves the arrays out. A mapping becomes pairs, since JSON's keys cannot be numbers."""
    if isinstance(state, np.ndarray):
        arrays[name := str(len(arrays))] = state
        return {_ARRAY: name}
    if isinstance(state, dict):
        return {"pairs": [[key, _flatten(each, arrays)] for key, each in state.items()]}
    return [_flatten(each, arrays) for each in state] if isinstance(state, list) else state


def _unflatten(state: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(state, dict) and _ARRAY in state:
        return arrays[state[_ARRAY]]
    if isinstance(state, dict):
        return {key: _unflatten(each, arrays) for key, each in state["pairs"]}
    return [_unflatten(each, arrays) for each in state] if isinstance(state, list) else state
