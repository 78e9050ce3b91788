"""Expected Bellman backups on a sparse model.

The outcomes of pair number s * actions + a are rows `first[pair]` to `first[pair + 1]` of
`successor` and `weight`. An outcome that ends the episode has weight 0.
"""

import numpy as np

from valueq.bellman.targets import NO_ACTION, best_action
from valueq.compiled import Array, kernel, kernel_in_place, prefetch

# Successors lie all over V. Asking for them this many outcomes early hides the wait for memory.
LOOK_AHEAD = np.uint64(96)
# The rounding of one huge value must not keep all the others from counting as settled.
LAST_BITS = 2e-15


@kernel_in_place
def backup(
    first: Array, successor: Array, weight: Array, rewards: Array, gamma: float, v: Array, q: Array
) -> None:
    """Fills `q` with R(s, a) + gamma * sum over s' of P(s' | s, a) V(s'). Q and R are flat."""
    outcome, last, one = np.uint64(first[0]), np.uint64(len(successor) - 1), np.uint64(1)
    for pair in range(len(rewards)):
        expected, end = 0.0, np.uint64(first[pair + 1])
        while outcome < end:
            prefetch(v, np.int64(successor[min(outcome + LOOK_AHEAD, last)]))
            expected += weight[outcome] * v[successor[outcome]]
            outcome += one
        q[pair] = rewards[pair] + gamma * expected


@kernel_in_place
def state_values(q: Array, legal: Array, v: Array) -> None:
    """Fills `v` with max Q(s, a) over the legal actions, or 0 if there is none."""
    for state in range(len(q)):
        best = -np.inf
        for action in range(q.shape[1]):
            best = max(best, q[state, action] if legal[state, action] else -np.inf)
        v[state] = 0.0 if best == -np.inf else best


@kernel_in_place
def improve(q: Array, legal: Array, v: Array, share: float, least: float, policy: Array) -> int:
    """Makes `policy` greedy, but keeps an action that falls short of the state's best value `v`
    by no more than `share` of that value, or than `least`.

    Returns the number of states whose action changed.
    """
    changed = 0
    for state in range(len(q)):
        old, margin = np.uint64(policy[state]), max(share * abs(v[state]), least)
        if not (legal[state, old] and q[state, old] >= v[state] - margin):
            best = best_action(q[state], legal[state])
            if best != NO_ACTION:
                policy[state] = best
                changed += 1
    return changed


@kernel
def backward_induction(
    first: Array,
    successor: Array,
    weight: Array,
    rewards: Array,
    gamma: float,
    legal: Array,
    cap: Array,
    q: Array,
) -> None:
    """Fills `q`, which is (step, state, action), with min(R_h + gamma P V_h+1, cap[h]).

    `rewards` and `legal` have a row for each step h, or one row for all.
    """
    v = np.zeros(q.shape[1])
    for step in range(len(q) - 1, -1, -1):
        flat = q[step].reshape(-1)
        backup(first, successor, weight, rewards[step % len(rewards)], gamma, v, flat)
        for pair in range(len(flat)):
            flat[pair] = min(flat[pair], cap[step])
        state_values(q[step], legal[step % len(legal)], v)


@kernel_in_place
def change_range(old: Array, new: Array) -> tuple[float, float]:
    """Returns the narrowest range that holds every new - old, to within that value's rounding."""
    least, greatest = np.inf, -np.inf
    for state in range(len(old)):
        change, slack = new[state] - old[state], LAST_BITS * abs(new[state])
        least, greatest = min(least, change + slack), max(greatest, change - slack)
    if least > greatest:  # One change fits all, so take the smallest that does.
        least = greatest = min(max(0.0, greatest), least)
    return least, greatest


@kernel_in_place
def restrict(
    first: Array, successor: Array, weight: Array, policy: Array, out: tuple[Array, Array, Array]
) -> None:
    """Fills `out` with `first`, `successor` and `weight` for the policy's actions alone."""
    starts, successors, weights = out
    actions, row, one = (len(first) - 1) // len(policy), np.uint64(0), np.uint64(1)
    for state in range(len(policy)):
        pair = np.uint64(state * actions + policy[state])
        for outcome in range(np.uint64(first[pair]), np.uint64(first[pair + one])):
            successors[row], weights[row] = successor[outcome], weight[outcome]
            row += one
        starts[state + 1] = row
