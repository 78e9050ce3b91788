"""Expected Bellman backups on a sparse model.

The outcomes of pair number s * actions + a are rows `first[pair]` to `first[pair + 1]` of
`successor` and `weight`. An outcome that ends the episode has weight 0.
"""

import numpy as np

from valueq.bellman.targets import NO_ACTION, best_action
from valueq.compiled import Array, kernel


@kernel
def backup(
    first: Array, successor: Array, weight: Array, rewards: Array, gamma: float, v: Array, q: Array
) -> None:
    """Q(s, a) = R(s, a) + gamma * sum over s' of P(s' | s, a) V(s'), with Q and R by pair."""
    for pair in range(len(rewards)):
        expected = 0.0
        for outcome in range(np.uint64(first[pair]), np.uint64(first[pair + 1])):
            expected += weight[outcome] * v[successor[outcome]]
        q[pair] = rewards[pair] + gamma * expected


@kernel
def state_values(q: Array, legal: Array, v: Array) -> None:
    """V(s) = max Q(s, a) over the legal actions, or 0 if there is none."""
    for state in range(len(q)):
        best = -np.inf
        for action in range(q.shape[1]):
            best = max(best, q[state, action] if legal[state, action] else -np.inf)
        v[state] = 0.0 if best == -np.inf else best


@kernel
def improve(q: Array, legal: Array, margin: float, policy: Array) -> int:
    """Makes `policy` greedy, but keeps an action that is within `margin` of the best.

    Returns the number of states whose action changed.
    """
    changed = 0
    for state in range(len(q)):
        best, old = best_action(q[state], legal[state]), policy[state]
        if best != NO_ACTION and (not legal[state, old] or q[state, best] > q[state, old] + margin):
            policy[state] = best
            changed += 1
    return changed


@kernel
def induct(
    first: Array,
    successor: Array,
    weight: Array,
    rewards: Array,
    gamma: float,
    legal: Array,
    cap: Array,
    q: Array,
) -> None:
    """Backward induction. `q` is (step, state, action); `rewards` and `legal` may have one step
    for all. No value at step h exceeds `cap[h]`."""
    v = np.zeros(q.shape[1])
    for step in range(len(q) - 1, -1, -1):
        flat = q[step].reshape(-1)
        backup(first, successor, weight, rewards[step % len(rewards)], gamma, v, flat)
        for pair in range(len(flat)):
            flat[pair] = min(flat[pair], cap[step])
        state_values(q[step], legal[step % len(legal)], v)


@kernel
def change_range(old: Array, new: Array) -> tuple[float, float]:
    """The least and the greatest of new - old."""
    least, greatest = np.inf, -np.inf
    for state in range(len(old)):
        change = new[state] - old[state]
        least, greatest = min(least, change), max(greatest, change)
    return least, greatest


@kernel
def restrict(first: Array, successor: Array, weight: Array, pairs: Array) -> tuple[Array, ...]:
    """The same three arrays for the given pairs alone, such as those of one policy."""
    starts = np.zeros(len(pairs) + 1, first.dtype)
    for row, pair in enumerate(pairs):
        starts[row + 1] = starts[row] + first[pair + 1] - first[pair]
    successors, weights = np.empty(starts[-1], successor.dtype), np.empty(starts[-1])
    for row, pair in enumerate(pairs):
        for offset in range(starts[row + 1] - starts[row]):
            successors[starts[row] + offset] = successor[first[pair] + offset]
            weights[starts[row] + offset] = weight[first[pair] + offset]
    return starts, successors, weights
