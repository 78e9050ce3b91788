"""Reading the table `P` of an environment in the style of Gymnasium's toy text."""

from dataclasses import replace
from typing import Any

import numpy as np

from valueq.compiled import Array
from valueq.envs.generators import seeded
from valueq.envs.model_check import ModelCheck
from valueq.errors import UsageError
from valueq.mdp.finite import FiniteMDP, Outcome
from valueq.settings import signature_of

RESETS_TO_ESTIMATE_START = 1000


def read(env: Any, time_limit: int | None) -> FiniteMDP:
    """Returns the MDP in `env.P`, once real steps have agreed with it.

    `env.P[state][action]` is a list of (probability, next state, reward, terminated).
    """
    with seeded(0):
        return ModelCheck(env, _tabulate(env), time_limit).run()


def _tabulate(env: Any) -> FiniteMDP:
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
    mask = getattr(env, "action_mask", None)
    if callable(mask) and signature_of(mask).parameters:
        allowed = np.array([mask(first_state + state) for state in range(states)], bool)
        return replace(mdp, legal=mdp.legal & allowed)
    return mdp


def _start(env: Any) -> Array:
    space = env.observation_space
    weights = getattr(env, "initial_state_distrib", None)
    if weights is None:
        seen = [env.reset(seed=seed)[0] - space.start for seed in range(RESETS_TO_ESTIMATE_START)]
        weights = np.bincount(seen, minlength=space.n)
    if np.shape(weights) != (space.n,):
        raise UsageError(f"initial_state_distrib needs {space.n} numbers, one for each state.")
    return np.asarray(weights, float) / np.sum(weights)


def _grid(env: Any, states: int) -> tuple[int, ...] | None:
    shape = getattr(env, "shape", (getattr(env, "nrow", 0), getattr(env, "ncol", 0)))
    return tuple(shape) if np.shape(shape) == (2,) and np.prod(shape) == states else None
