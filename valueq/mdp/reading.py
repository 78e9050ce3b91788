"""Finite MDPs from outside: an environment's transition table, or a user's .npz file."""

import functools
import zipfile
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from valueq.compiled import Array
from valueq.errors import UsageError
from valueq.mdp.finite import FiniteMDP, Outcome, require_distributions, require_finite

RESETS_TO_ESTIMATE_START = 1000
_NPZ_FORM = (
    "It needs P with shape (S, A, S), R with shape (S, A), and may have start with shape (S,)."
)


def from_table(env: Any) -> FiniteMDP:
    """From `env.P[state][action]`, a list of (probability, next state, reward, terminated)."""
    states, actions = int(env.observation_space.n), int(env.action_space.n)
    first_state, first_action = int(env.observation_space.start), int(env.action_space.start)

    def outcomes(state: int, action: int) -> list[Outcome]:
        listed = env.P[first_state + state][first_action + action]
        return [(p, successor - first_state, r, ended) for p, successor, r, ended in listed]

    try:
        mdp = FiniteMDP.tabulate(states, actions, outcomes, _start(env), grid=_grid(env, states))
    except UsageError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise UsageError(
            "The environment's P[state][action] must be a list of "
            f"(probability, next state, reward, terminated) for every pair ({error!r})."
        ) from None
    if callable(getattr(env, "action_mask", None)):
        mdp.legal &= np.array([env.action_mask(first_state + s) for s in range(states)], bool)
    return mdp


def _start(env: gym.Env[Any, Any]) -> Array:
    space: Any = env.observation_space
    weights = getattr(env, "initial_state_distrib", None)
    if weights is None:
        seen = [env.reset(seed=seed)[0] - space.start for seed in range(RESETS_TO_ESTIMATE_START)]
        weights = np.bincount(seen, minlength=space.n)
    return np.asarray(weights, float) / np.sum(weights)


def _grid(env: Any, states: int) -> tuple[int, ...] | None:
    shape = getattr(env, "shape", (getattr(env, "nrow", 0), getattr(env, "ncol", 0)))
    return tuple(shape) if np.shape(shape) == (2,) and np.prod(shape) == states else None


def from_npz(path: str) -> FiniteMDP:
    """A state that every action leaves unchanged, at no reward, ends the episode."""
    if not Path(path).is_file():
        raise UsageError(f"There is no file {path}.")
    return _read_npz(path, Path(path).stat().st_mtime_ns)


# A run makes its environment more than once.
@functools.lru_cache(maxsize=1)
def _read_npz(path: str, modified: int) -> FiniteMDP:
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = {name: file[name] for name in file}
    except (OSError, EOFError, TypeError, ValueError, zipfile.BadZipFile):
        raise UsageError(f"{path} is not an .npz file of numeric arrays. {_NPZ_FORM}") from None
    _check_form(path, arrays)
    table, rewards = arrays["P"], arrays["R"].astype(float)
    states, actions = rewards.shape
    start = arrays.get("start", np.full(states, 1 / states)).astype(float)
    for name, values in arrays.items():
        require_finite(name, values)
    sums = table.sum(axis=2, dtype=float)
    require_distributions("P", sums, table.min(axis=2) < 0)
    require_distributions("start", start.sum(), start.min() < 0)

    pair, successor = np.nonzero(table.reshape(-1, states))
    counts = np.bincount(pair, minlength=rewards.size)
    stays = (counts.reshape(states, actions) == 1) & (np.einsum("sas->sa", table) > 0)
    absorbing = (stays & (rewards == 0)).all(axis=1)
    return FiniteMDP(
        rewards=np.ascontiguousarray(rewards),
        legal=np.ones(rewards.shape, bool),
        start=start / start.sum(),
        first=np.concatenate([[0], np.cumsum(counts)]),
        successor=successor.astype(np.uint32),
        probability=table[pair // actions, pair % actions, successor] / sums.ravel()[pair],
        ends=absorbing[successor],
    )


def _check_form(path: str, arrays: dict[str, Array]) -> None:
    found = ", ".join(f"{name} with shape {array.shape}" for name, array in arrays.items())
    shape: tuple[int, ...] = arrays["P"].shape if "P" in arrays and "R" in arrays else ()
    if len(shape) == 3 and 0 not in shape:
        states, actions = shape[:2]
        wanted = {"P": (states, actions, states), "R": (states, actions), "start": (states,)}
        if all(wanted.get(name) == array.shape for name, array in arrays.items()):
            for name, array in arrays.items():
                if array.dtype.kind not in "biuf":
                    raise UsageError(f"{name} in {path} holds {array.dtype}, not real numbers.")
            return
    raise UsageError(f"{path} holds {found or 'nothing'}. {_NPZ_FORM}")
