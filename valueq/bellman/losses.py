"""Losses, each with its gradient with respect to the Q-function's outputs."""

import numpy as np

from valueq.bellman.targets import NO_ACTION, best_action
from valueq.compiled import Array, kernel


@kernel
def huber(error: float, delta: float) -> tuple[float, float]:
    """Half the squared error up to `delta` and linear beyond (Huber 1964), and its grad."""
    grad = min(max(error, -delta), delta)
    return grad * (error - 0.5 * grad), grad


@kernel
def td_loss(
    q: Array, actions: Array, targets: Array, weights: Array, delta: float
) -> tuple[float, Array, Array, Array]:
    """The batch mean of weight * huber(target - Q(s, a)). An infinite `delta` is the squared loss.

    Returns the loss, its gradient with respect to `q`, Q(s, a) and the unweighted TD errors.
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
    """Given a TD loss's gradient for Q(s, .), its gradient for Q(s', .) through the target."""
    next_gradient = np.zeros(next_q.shape, next_q.dtype)
    for row in range(len(next_q)):
        action = best_action(next_q[row], legal[row])
        if action != NO_ACTION:
            for grad in gradient[row]:
                next_gradient[row, action] -= discount[row] * grad
    return next_gradient
