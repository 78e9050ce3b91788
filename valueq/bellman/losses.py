"""Losses, each with its gradient with respect to the Q-function's outputs."""

import numpy as np

from valueq.bellman.factored import best_choices, share_among_chosen
from valueq.bellman.targets import NO_ACTION
from valueq.compiled import Array, kernel


@kernel
def huber(error: float, delta: float) -> tuple[float, float]:
    """Returns the Huber loss, error^2 / 2 up to `delta` and linear beyond, and its derivative."""
    grad = min(max(error, -delta), delta)
    return grad * (error - 0.5 * grad), grad


@kernel
def td_loss(
    q: Array, actions: Array, targets: Array, weights: Array, delta: float
) -> tuple[float, Array, Array, Array]:
    """Returns the batch mean of weight * huber(target - Q(s, a)), where `q` is (batch, action).

    Also returns its gradient with respect to `q`, Q(s, a) and the unweighted TD errors.
    An infinite `delta` gives the squared loss.
    """
    rows = len(actions)
    gradient = np.zeros(q.shape, q.dtype)
    values, errors = np.empty(rows), np.empty(rows)
    total = 0.0
    for row in range(rows):
        values[row] = q[row, actions[row]]
        errors[row] = targets[row] - values[row]
        loss, grad = huber(errors[row], delta)
        total += weights[row] * loss
        gradient[row, actions[row]] = -weights[row] * grad / rows
    return total / rows, gradient, values, errors


def through_targets(
    gradient: Array, discount: Array, next_q: Array, legal: Array, heads: Array
) -> Array:
    """Returns dL/dQ(s', .) from dL/dQ(s, .): -discount times it, at the greedy next action."""
    choices = best_choices(next_q, legal, heads)
    passed = -discount * gradient.sum(axis=1) * (choices.min(axis=1) != NO_ACTION)
    return share_among_chosen(passed[:, None].astype(next_q.dtype), choices, heads)
