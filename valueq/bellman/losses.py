"""Losses, each with its gradient with respect to the Q-function's outputs."""

import numpy as np

from valueq.bellman.targets import NO_ACTION, best_action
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


@kernel
def through_targets(gradient: Array, discount: Array, next_q: Array, legal: Array) -> Array:
    """Returns dL/dQ(s', .) from dL/dQ(s, .): -discount times it, at the greedy next action."""
    next_gradient = np.zeros(next_q.shape, next_q.dtype)
    for row in range(len(next_q)):
        action = best_action(next_q[row], legal[row])
        if action != NO_ACTION:
            for grad in gradient[row]:
                next_gradient[row, action] -= discount[row] * grad
    return next_gradient
