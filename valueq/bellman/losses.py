"""Losses, each with its gradient with respect to the Q-function's outputs."""

import numpy as np

from valueq.bellman.factored import best_choices, share_among_chosen
from valueq.bellman.softmax import softmax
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
def through_targets(
    gradient: Array, discount: Array, next_q: Array, legal: Array, heads: Array
) -> Array:
    """Returns dL/dQ(s', .) from dL/dQ(s, .): -discount times it, at the greedy next action."""
    choices = best_choices(next_q, legal, heads)
    passed = np.zeros((len(gradient), 1), next_q.dtype)
    for row in range(len(gradient)):
        if choices[row].min() != NO_ACTION:
            passed[row, 0] = -discount[row] * gradient[row].sum()
    return share_among_chosen(passed, choices, heads)


def cross_entropy(logits: Array, actions: Array) -> tuple[float, Array]:
    """Returns the batch mean of -log softmax(logits)[action], and its gradient."""
    chances, rows = softmax(logits), np.arange(len(actions))
    loss = -float(np.log(chances[rows, actions]).mean())
    chances[rows, actions] -= 1
    return loss, (chances / len(actions)).astype(logits.dtype)


@kernel
def add_conservative(
    q: Array,
    actions: Array,
    legal: Array,
    slots: Array,
    weight: float,
    unit: float,
    gradient: Array,
) -> float:
    """Returns the batch mean of weight * unit^2 * (logsumexp(Q / unit) - Q(s, a) / unit), and adds
    its gradient to `gradient`. The sum is over the actions that are legal in `legal[slots]`."""
    total, share, masses = 0.0, weight * unit / len(actions), np.empty(q.shape[1])
    for row in range(len(actions)):
        allowed = legal[slots[row]]
        top, mass = q[row, best_action(q[row], allowed)], 0.0
        for action in range(len(masses)):
            masses[action] = np.exp((q[row, action] - top) / unit) if allowed[action] else 0.0
            mass += masses[action]
        for action in range(len(masses)):
            gradient[row, action] += share * (masses[action] / mass - (action == actions[row]))
        total += share * (top + unit * np.log(mass) - q[row, actions[row]])
    return total
