"""Saving and loading policies. A policy file stands alone: spaces, description and weights."""

import json
import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np

from valueq.errors import RunError, UsageError
from valueq.policy import saving
from valueq.policy.acting import Policy
from valueq.qfunctions import QFunction
from valueq.settings import Size, checked
from valueq.spaces import Spaces, observations
from valueq.spaces.components import MOST_ACTIONS
from valueq.spaces.history import Length
from valueq.storage import read_arrays, write_arrays

Which = Literal["final", "best"]
FILE_NAMES = {"final": "policy.safetensors", "best": "best.safetensors"}
MOST_NUMBERS = {"observations": observations.MOST_NUMBERS, "actions": MOST_ACTIONS // 2}
MOST_AXES = 32


def save(folder: Path, which: Which, spaces: Spaces, q: QFunction, **notes: Any) -> None:
    """Writes the policy, unless learning has left it with values that `load` would refuse."""
    description, weights = saving.save(spaces, q)
    if not all(np.isfinite(array).all() for array in weights.values()):  # A user's may be meant.
        try:
            _restored(spaces, description, {name: each.copy() for name, each in weights.items()})
        except saving.DamagedWeights as error:
            raise RunError(f"the Q-function has diverged: {error}") from None
    header = {"spaces": spaces.describe(), "q": description, **notes}
    write_arrays(folder / FILE_NAMES[which], header, weights)


def require_savable(spaces: Spaces, estimate: Callable[[], QFunction]) -> None:
    """Raises UsageError unless a learner's estimate would save and load. Call it before training.

    One that holds a user's own code is saved and loaded in memory, and must keep its values.
    """
    _require_modest(spaces.describe())
    try:
        q = estimate()
        description, weights = saving.save(spaces, q)
        description = json.loads(json.dumps(description))
        if description["kind"] != "own" and not any(_targets(description)):
            return
        copies = {name: array.copy() for name, array in weights.items()}
        twin = saving.restore(spaces, description, copies)
        wanted, actual = (_values_somewhere(spaces, each) for each in (q, twin))
    except Exception as error:
        raise UsageError(
            f"This run's policy could not be saved: {type(error).__name__}: {error}. The learner's "
            "estimate() must work from the start. It and the features may hold numbers, arrays "
            "and objects of importable classes; leave anything else out with __getstate__."
        ) from error
    # Loose, because the original may be on a GPU, which rounds differently.
    slack = 1e-2 * np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    if not np.allclose(actual, wanted, rtol=0, atol=slack, equal_nan=True):
        raise UsageError(
            "This run's policy gives other values once it is saved and loaded. Keep all that its "
            "values depend on in attributes or, in a torch module, in parameters and buffers. "
            "Give a noisy network as net.noiseless()."
        )


def load(run: str | os.PathLike[str], which: Which = "final", trust: bool = False) -> Policy:
    """Opens the final or the best-evaluated policy in a run's folder, or a policy file itself.

    It imports nothing that the file names, such as your own network class, unless `trust`.
    """
    if which not in FILE_NAMES:
        raise UsageError(f"which must be final or best, not {which!r}.")
    path = Path(run) if Path(run).is_file() else Path(run) / FILE_NAMES[which]
    if not path.is_file():
        raise UsageError(f"There is no policy at {path}. Give the folder of one trained run.")
    try:
        header, weights = read_arrays(path)
        if not trust and (targets := list(dict.fromkeys(_targets(header)))):
            raise UsageError(
                f"{path} was trained with {', '.join(targets)}, and loading would import and run "
                "that. If you trust the file, add trust=true to the command, or call "
                "valueq.load(..., trust=True)."
            )
        _require_modest(header["spaces"])
        spaces = Spaces.restore(header["spaces"])
        folder = path.parent if (path.parent / "config.yaml").is_file() else None
        return Policy(spaces, _restored(spaces, header["q"], weights), folder)
    except UsageError:
        raise
    except saving.DamagedWeights as error:
        raise UsageError(f"{path} is damaged: {error}. Use another copy, or train again.") from None
    except Exception as error:  # A header may hold anything, and a user's class raise anything.
        raise UsageError(f"{path} holds no policy that valueq can read ({error!r}).") from error


def best_score(folder: Path) -> float:
    path = folder / FILE_NAMES["best"]
    return read_arrays(path)[0]["score"] if path.exists() else -math.inf


def _restored(spaces: Spaces, description: dict[str, Any], weights: dict[str, Any]) -> QFunction:
    q = saving.restore(spaces, description, weights)
    if np.isnan(_values_somewhere(spaces, q)).all():
        raise saving.DamagedWeights("its values are NaN")
    return q


def _values_somewhere(spaces: Spaces, q: QFunction) -> np.ndarray:
    """Returns Q at the observation nearest to zero, and raises unless its shape is right."""
    rows = spaces.observations
    obs = rows.zeros(1)
    rows.columns(obs)[:] = np.clip(0, rows.low, rows.high)
    values = np.asarray(q.values(obs))
    if values.shape != (wanted := (1, spaces.actions.count)):
        raise ValueError(f"values(obs) gives the shape {values.shape} for one row, not {wanted}")
    return values


def _require_modest(description: dict[str, Any]) -> None:
    """Refuses described spaces whose bounds alone would take much time or memory to build."""
    for key in ("horizon", "action_bins", "action_levels"):
        checked(f"A policy's {key}", description.get(key), Size | None)
    checked("A policy's history", description.get("history", 1), Length)
    for key, most in MOST_NUMBERS.items():
        if sum(map(_numbers_in, _mappings(description[key]))) > most:
            raise UsageError(
                f"A policy's {key} may hold up to {most:,} numbers, and these exceed it."
            )


def _numbers_in(space: dict[str, Any]) -> int:
    """Returns the size of one described space, not counting any spaces within it."""
    if np.dtype(space.get("dtype", float)).kind not in "biuf":
        raise ValueError(f"{space['dtype']} is no type of number")
    match space:
        case {"shape": shape} | {"kind": "MultiBinary", "n": shape}:
            sides = np.ravel(shape).tolist()
            if len(sides) > MOST_AXES or not all(type(n) is int and n >= 0 for n in sides):
                raise ValueError("a space has an impossible shape")
            return math.prod(sides)
        case {"nvec": counts}:
            return np.size(counts)
    return int("parts" not in space)


def _targets(data: Any) -> Iterator[str]:
    return (str(each["_target_"]) for each in _mappings(data) if "_target_" in each)


def _mappings(data: Any) -> Iterator[dict[str, Any]]:
    """Yields every mapping within nested data, outermost first."""
    if isinstance(data, dict):
        yield data
        data = data.values()
    for value in data:
        if isinstance(value, dict | list | tuple):
            yield from _mappings(value)
