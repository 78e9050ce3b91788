"""Bellman targets."""

import numpy as np

from valueq.compiled import Array, kernel, kernel_in_place

NO_ACTION = -1
# How many steps count as "for ever" at gamma 1.
ENDLESS_FUTURE = 1000.0


def future_steps(gamma: float) -> float:
    """Returns the effective horizon 1 / (1 - gamma), or ENDLESS_FUTURE at gamma 1."""
    return 1 / (1 - gamma) if gamma < 1 else ENDLESS_FUTURE


@kernel_in_place
def best_action(q: Array, legal: Array) -> int:
    """Returns the first legal action of highest value, or NO_ACTION if none is legal."""
    best = NO_ACTION
    for action in range(len(q)):
        if legal[action] and (best == NO_ACTION or q[action] > q[best]):
            best = action
    return best


@kernel_in_place
def td_target(reward: float, discount: float, picks: Array, values: Array, legal: Array) -> float:
    """Returns r + discount * values[argmax picks]. Each array has an entry for each action.

    Q-learning (Watkins 1989) when `picks` and `values` are one row, and double Q-learning
    (van Hasselt 2010) when they come from two estimates.
    """
    action = best_action(picks, legal)
    if discount == 0 or action == NO_ACTION:
        return reward
    return reward + discount * values[action]


@kernel
def td_targets(reward: Array, discount: Array, picks: Array, values: Array, legal: Array) -> Array:
    """Returns `td_target` for each row. `picks`, `values` and `legal` are (batch, action)."""
    targets = np.empty(len(reward))
    for row in range(len(reward)):
        targets[row] = td_target(reward[row], discount[row], picks[row], values[row], legal[row])
    return targets


@kernel
def sampled_targets(reward: Array, discount: Array, actions: Array, values: Array) -> Array:
    """Returns r + discount * Q(s', a'), for each row's next action a'."""
    targets = np.empty(len(reward))
    for row in range(len(reward)):
        targets[row] = reward[row] + discount[row] * values[row, actions[row]]
    return targets


@kernel
def expected_targets(reward: Array, discount: Array, probs: Array, values: Array) -> Array:
    """Returns r + discount * sum over a' of pi(a' | s') Q(s', a'), from (batch, action) arrays."""
    targets = np.empty(len(reward))
    for row in range(len(reward)):
        expected = 0.0
        for action in range(values.shape[1] if discount[row] else 0):
            expected += probs[row, action] * values[row, action] if probs[row, action] else 0.0
        targets[row] = reward[row] + discount[row] * expected
    return targets


@kernel
def lambda_targets(
    one_step: Array, reward: Array, discount: Array, ended: Array, env_index: Array, decay: float
) -> Array:
    """Returns Peng's Q(lambda) targets, G = r + discount * ((1 - lambda) max Q(s', .) + lambda G').

    `decay` is lambda. Rows are in time order, with the parallel environments mixed. The last step
    of an episode, or of an environment's rows, takes its `one_step` target.
    """
    targets, later = np.empty(len(reward)), np.full(env_index.max() + 1, np.nan)
    for row in range(len(reward) - 1, -1, -1):
        target = one_step[row]
        if not ended[row] and not np.isnan(later[env_index[row]]):
            target += decay * (reward[row] + discount[row] * later[env_index[row]] - target)
        targets[row] = later[env_index[row]] = target
    return targets
