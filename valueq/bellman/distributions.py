"""Distributional targets and losses. Outputs are (batch, action, atom).

Each loss returns the weighted batch mean, its gradient with respect to the outputs, Q(s, a), the
TD errors of the means, and each row's unweighted priority.
"""

import numpy as np

from valueq.bellman.losses import huber
from valueq.bellman.softmax import softmax
from valueq.bellman.targets import NO_ACTION, best_action
from valueq.compiled import (
    Array,
    kernel,
    kernel_in_place,
    kernel_vectorized,
    kernel_vectorized_in_place,
)

Fit = tuple[float, Array, Array, Array, Array]
ROWS_IN_CACHE = 64
_TINY = 1e-300


@kernel_vectorized_in_place
def mean_on_support(masses: Array, low: float, high: float) -> float:
    """Returns the mean of `masses`, whose atoms are evenly spaced from `low` to `high`."""
    position = 0.0
    for atom in range(len(masses)):
        position += atom * masses[atom]
    return low + (high - low) * position / (len(masses) - 1)


@kernel
def expectations(logits: Array, low: float, high: float) -> Array:
    """Returns Q(s, a) = sum over atoms z of z * softmax(logits)(z), shaped (batch, action)."""
    rows, actions, atoms = logits.shape
    flat, q = logits.reshape(-1, atoms), np.empty(rows * actions, np.float32)
    for first in range(0, len(flat), ROWS_IN_CACHE):
        masses = softmax(flat[first : first + ROWS_IN_CACHE])
        for row in range(len(masses)):
            q[first + row] = mean_on_support(masses[row], low, high)
    return q.reshape(rows, actions)


@kernel_vectorized
def means(outputs: Array) -> Array:
    """Returns Q as the mean of (batch, member, action, atom) over members and atoms."""
    rows, members, actions, atoms = outputs.shape
    q = np.zeros((rows, actions), np.float32)
    for row in range(rows):
        for member in range(members):
            for action in range(actions):
                total = np.float32(0)
                for atom in range(atoms):
                    total += outputs[row, member, action, atom]
                q[row, action] += total / (members * atoms)
    return q


@kernel_in_place
def project(position: float, mass: float, out: Array) -> None:
    """Adds `mass` to the two atoms beside `position`, the nearer getting more, or to an end."""
    position = min(position if position > 0 else 0.0, len(out) - 1)
    below = np.uint64(min(int(position), len(out) - 2))
    above = mass * (position - below)
    out[below] += mass - above
    out[below + np.uint64(1)] += above


@kernel
def _of_actions(outputs: Array, actions: Array) -> Array:
    chosen = np.empty((len(outputs), outputs.shape[2]), outputs.dtype)
    for row in range(len(outputs)):
        action = max(actions[row], 0)
        for atom in range(outputs.shape[2]):
            chosen[row, atom] = outputs[row, action, atom]
    return chosen


@kernel
def categorical_targets(
    reward: Array,
    discount: Array,
    picks: Array,
    logits: Array,
    legal: Array,
    low: float,
    high: float,
) -> tuple[Array, int]:
    """Returns the distribution of r + discount * Z(s', argmax picks), projected onto the atoms.

    Bellemare et al. (2017). `picks` and `legal` are (batch, action); the result is (batch, atom).
    Also returns the number of rows whose mean target lies outside the support.
    """
    rows, _, atoms = logits.shape
    actions, targets, outside = np.empty(rows, np.int32), np.zeros((rows, atoms)), 0
    for row in range(rows):
        actions[row] = best_action(picks[row], legal[row])
    masses, spacing = softmax(_of_actions(logits, actions)), (high - low) / (atoms - 1)
    for row in range(rows):
        kept = 0.0 if actions[row] == NO_ACTION else discount[row]
        start, target = (reward[row] + kept * low - low) / spacing, targets[row]
        for atom in range(atoms):
            project(start + kept * atom, masses[row, atom], target)
        mean = reward[row] + kept * mean_on_support(masses[row], low, high)
        outside += not low - 1e-3 * spacing <= mean <= high + 1e-3 * spacing
    return targets, outside


def categorical_loss(
    logits: Array, actions: Array, targets: Array, weights: Array, low: float, high: float
) -> Fit:
    """Returns the cross-entropy -sum of target * log softmax(logits), for the actions taken.

    `targets` is (batch, atom). The priority is the KL divergence (Hessel et al. 2018).
    """
    log_targets = np.log(targets + _TINY)  # NumPy's logarithm uses vector instructions.
    return _categorical_loss(logits, actions, targets, log_targets, weights, low, high)


@kernel_vectorized
def _categorical_loss(
    logits: Array,
    actions: Array,
    targets: Array,
    log_targets: Array,
    weights: Array,
    low: float,
    high: float,
) -> Fit:
    rows, _, atoms = logits.shape
    chosen, gradient = _of_actions(logits, actions), np.zeros(logits.shape, logits.dtype)
    masses, total = softmax(chosen), 0.0
    values, errors, divergences = np.empty(rows), np.empty(rows), np.empty(rows)
    for row in range(rows):
        likeliest = 0
        for atom in range(atoms):
            likeliest = atom if chosen[row, atom] > chosen[row, likeliest] else likeliest
        normalizer = chosen[row, likeliest] - np.log(masses[row, likeliest])
        grad, cross_entropy, entropy = gradient[row, actions[row]], 0.0, 0.0
        for atom in range(atoms):
            cross_entropy += targets[row, atom] * (normalizer - chosen[row, atom])
            entropy -= targets[row, atom] * log_targets[row, atom]
            grad[atom] = weights[row] / rows * (masses[row, atom] - targets[row, atom])
        total += weights[row] * cross_entropy
        divergences[row] = cross_entropy - entropy
        values[row] = mean_on_support(masses[row], low, high)
        errors[row] = mean_on_support(targets[row], low, high) - values[row]
    return total / rows, gradient, values, errors, divergences


@kernel
def quantile_targets(
    reward: Array, discount: Array, picks: Array, quantiles: Array, legal: Array
) -> Array:
    """Returns r + discount * each quantile of Z(s', argmax picks), shaped (batch, atom)."""
    targets = np.empty((len(reward), quantiles.shape[2]))
    for row in range(len(reward)):
        action = best_action(picks[row], legal[row])
        kept = 0.0 if action == NO_ACTION else discount[row]
        for atom in range(quantiles.shape[2]):
            targets[row, atom] = reward[row] + kept * quantiles[row, max(action, 0), atom]
    return targets


@kernel_vectorized
def quantile_loss(
    quantiles: Array, actions: Array, targets: Array, weights: Array, levels: Array, kappa: float
) -> Fit:
    """Returns the sum over quantiles and mean over targets of |level - 1[u < 0]| * huber(u).

    u is target - quantile, `targets` is (batch, sample) and `levels` is (atom,).
    Dabney et al. (2018). The Huber term is not divided by kappa, and kappa 0 is the absolute error.
    """
    rows, samples = targets.shape
    gradient, total = np.zeros(quantiles.shape, quantiles.dtype), 0.0
    values, errors, losses = np.zeros(rows), np.zeros(rows), np.zeros(rows)
    for row in range(rows):
        for atom in range(len(levels)):
            quantile, level = quantiles[row, actions[row], atom], levels[atom]
            loss_sum = grad_sum = 0.0
            for sample in range(samples):
                error = targets[row, sample] - quantile
                loss, grad = huber(error, kappa) if kappa else (abs(error), np.sign(error))
                side = 1 - level if error < 0 else level
                loss_sum += side * loss
                grad_sum += side * grad
            losses[row] += loss_sum / samples
            values[row] += quantile / len(levels)
            gradient[row, actions[row], atom] = -weights[row] * grad_sum / (samples * rows)
        for sample in range(samples):
            errors[row] += (targets[row, sample] - values[row]) / samples
        total += weights[row] * losses[row]
    return total / rows, gradient, values, errors, losses
