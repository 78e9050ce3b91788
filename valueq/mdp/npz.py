"""Reading a finite MDP from a user's .npz file."""

import functools
import logging
import zipfile
from pathlib import Path
from typing import Literal

import numpy as np

from valueq.compiled import Array
from valueq.errors import UsageError
from valueq.mdp.finite import FiniteMDP, require_distributions, require_finite

log = logging.getLogger("valueq")

FirstAxis = Literal["state", "action"]
_FORM = (
    "It needs P with shape (S, A, S) or (A, S, S), R with shape (S, A), (S,) or P's own, and may "
    "have start with shape (S,)."
)


def read(path: str, first_axis: FirstAxis | None = None) -> FiniteMDP:
    """Returns the file's MDP. `first_axis` says what P's first index is, where its shape does not.

    A reward of -inf forbids an action. A state that every allowed action leaves unchanged, at no
    reward, ends the episode.
    """
    if not Path(path).is_file():
        raise UsageError(f"There is no file {path}.")
    return _read(str(Path(path).absolute()), first_axis, Path(path).stat().st_mtime_ns)


# A run makes its environment more than once.
@functools.lru_cache(maxsize=1)
def _read(path: str, first_axis: FirstAxis | None, modified: int) -> FiniteMDP:
    arrays = _numeric_arrays(path)
    by_action = _is_by_action(path, arrays, first_axis)

    def swapped(array: Array) -> Array:
        """Converts between the file's order, in which messages give indexes, and (S, A, ...)."""
        return array.swapaxes(0, 1) if by_action and array.ndim > 1 else array

    table, rewards = swapped(arrays["P"]), arrays["R"]
    states, actions, _ = table.shape
    if rewards.ndim == 3:
        rewards = np.where(arrays["P"] > 0, rewards, 0)
    forbidden = np.isneginf(rewards)
    require_finite("R", np.where(forbidden, 0, rewards))
    if rewards.ndim == 3:
        legal = np.asarray(~swapped(forbidden).any(axis=2))
    else:
        legal = ~np.broadcast_to(forbidden.reshape(states, -1), (states, actions))
    if not legal.any(axis=1).all():
        raise UsageError(
            f"R is -inf for every action in state {legal.any(axis=1).argmin()}. Allow one, or make "
            "the state end the episode: an action that stays there, at a reward of 0."
        )
    if not legal.all():
        table = np.where(legal[..., None], table, 0)
    require_finite("P", swapped(table))
    sums = np.where(legal, table.sum(axis=2, dtype=float), 1)
    require_distributions("P", swapped(sums), swapped(table.min(axis=2) < 0))
    start = arrays.get("start", np.full(states, 1 / states)).astype(float)
    require_distributions("start", start.sum(), start.min() < 0)

    state, action, successor = np.nonzero(table)
    pair = state * actions + action
    probability = table[state, action, successor] / sums[state, action]
    if rewards.ndim == 3:
        paid = swapped(rewards)[state, action, successor].astype(float)
        expected = np.bincount(pair, probability * paid, legal.size).reshape(legal.shape)
    else:
        expected = np.where(legal, rewards.reshape(states, -1), 0).astype(float, order="C")
        paid = expected[state, action]
    absorbing = np.bincount(state, (successor != state) | (paid != 0), states) == 0
    return FiniteMDP(
        rewards=expected,
        legal=np.ascontiguousarray(legal),
        start=start / start.sum(),
        first=np.concatenate([[0], np.cumsum(np.bincount(pair, minlength=legal.size))]),
        successor=successor.astype(np.uint32),
        probability=probability,
        ends=absorbing[successor],
        outcome_rewards=paid if rewards.ndim == 3 else None,
    )


def _numeric_arrays(path: str) -> dict[str, Array]:
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = {name: file[name] for name in file}
    except OSError, EOFError, TypeError, ValueError, zipfile.BadZipFile:
        raise UsageError(f"{path} is not an .npz file of numeric arrays. {_FORM}") from None
    for name, array in arrays.items():
        if array.dtype.kind not in "biuf":
            raise UsageError(f"{name} in {path} holds {array.dtype}, not real numbers.")
    return arrays


def _is_by_action(path: str, arrays: dict[str, Array], first_axis: FirstAxis | None) -> bool:
    """Returns whether P is (A, S, S). Raises UsageError if the shapes fit neither order."""
    orders = [axis for axis in ("state", "action") if _fits(arrays, axis)]
    if not orders or first_axis not in (None, *orders):
        found = ", ".join(f"{name} with shape {array.shape}" for name, array in arrays.items())
        asked = f", which does not fit first_axis={first_axis}" if orders else ""
        raise UsageError(f"{path} holds {found or 'nothing'}{asked}. {_FORM}")
    if len(orders) == 2 and not first_axis and len(arrays["P"]) > 1:
        log.warning(
            "%s has as many states as actions, and P is read as P[state, action, next state]. "
            "If it is P[action, state, next state], add +env.kwargs.first_axis=action.",
            path,
        )
    return (first_axis or orders[0]) == "action"


def _fits(arrays: dict[str, Array], first_axis: str) -> bool:
    shape: tuple[int, ...] = arrays["P"].shape if {"P", "R"} <= arrays.keys() else ()
    if len(shape) != 3 or 0 in shape:
        return False
    states, actions = shape[:2] if first_axis == "state" else shape[1::-1]
    allowed: dict[str, list[tuple[int, ...]]] = {
        "P": [shape],
        "R": [(states, actions), (states,), shape],
        "start": [(states,)],
    }
    return shape[2] == states and all(
        array.shape in allowed.get(name, ()) for name, array in arrays.items()
    )
