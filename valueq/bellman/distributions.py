"""Distributional targets and losses. Outputs are (batch, action, atom).

Each loss returns the weighted batch mean, its gradient with respect to the outputs, Q(s, a), the
TD errors of the means, and each row's unweighted priority.
"""

import numpy as np

from valueq.bellman.losses import huber
from valueq.bellman.targets import NO_ACTION, best_action
from valueq.compiled import Array, kernel, kernel_vectorized

Fit = tuple[float, Array, Array, Array, Array]


@kernel
def softmax(logits: Array, out: Array) -> float:
    """Fills `out`, and returns the log of the sum of the exponentials."""
    top, total = logits[0], 0.0
    for logit in logits:
        top = max(top, logit)
    for atom in range(len(logits)):
        out[atom] = np.exp(logits[atom] - top)
        total += out[atom]
    for atom in range(len(logits)):
        out[atom] /= total
    return top + np.log(total)


@kernel
def mean_on_support(masses: Array, low: float, high: float) -> float:
    position = 0.0
    for atom in range(len(masses)):
        position += atom * masses[atom]
    return low + (high - low) * position / (len(masses) - 1)


@kernel
def expectations(logits: Array, low: float, high: float) -> Array:
    q, masses = np.empty(logits.shape[:2], np.float32), np.empty(logits.shape[2])
    for row in range(len(logits)):
        for action in range(logits.shape[1]):
            softmax(logits[row, action], masses)
            q[row, action] = mean_on_support(masses, low, high)
    return q


@kernel
def project(value: float, mass: float, low: float, high: float, out: Array) -> None:
    """Adds `mass` to the two atoms beside `value`, the nearer getting more, or to an end atom."""
    position = (min(max(value, low), high) - low) / (high - low) * (len(out) - 1)
    below = min(int(position), len(out) - 2)
    out[below] += mass * (below + 1 - position)
    out[below + 1] += mass * (position - below)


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
    """The distribution of r + discount * Z(s', argmax picks), projected (Bellemare et al. 2017).

    Also returns the number of rows whose mean target lies outside the support.
    """
    rows, _, atoms = logits.shape
    targets, masses, outside = np.zeros((rows, atoms)), np.empty(atoms), 0
    spacing = (high - low) / (atoms - 1)
    for row in range(rows):
        action = best_action(picks[row], legal[row])
        kept = 0.0 if action == NO_ACTION else discount[row]
        softmax(logits[row, max(action, 0)], masses)
        for atom in range(atoms):
            value = reward[row] + kept * (low + atom * spacing)
            project(value, masses[atom], low, high, targets[row])
        mean = reward[row] + kept * mean_on_support(masses, low, high)
        outside += not low - 1e-3 * spacing <= mean <= high + 1e-3 * spacing
    return targets, outside


@kernel
def categorical_loss(
    logits: Array, actions: Array, targets: Array, weights: Array, low: float, high: float
) -> Fit:
    """Cross-entropy. The priority is the Kullback-Leibler divergence (Hessel et al. 2018)."""
    rows, _, atoms = logits.shape
    gradient, masses, total = np.zeros(logits.shape, logits.dtype), np.empty(atoms), 0.0
    values, errors, divergences = np.empty(rows), np.empty(rows), np.zeros(rows)
    for row in range(rows):
        chosen = logits[row, actions[row]]
        normalizer = softmax(chosen, masses)
        for atom in range(atoms):
            wanted, surprise = targets[row, atom], normalizer - chosen[atom]
            total += weights[row] * wanted * surprise
            divergences[row] += wanted * (surprise + np.log(wanted)) if wanted > 0 else 0.0
            gradient[row, actions[row], atom] = weights[row] * (masses[atom] - wanted) / rows
        values[row] = mean_on_support(masses, low, high)
        errors[row] = mean_on_support(targets[row], low, high) - values[row]
    return total / rows, gradient, values, errors, divergences


@kernel
def quantile_targets(
    reward: Array, discount: Array, picks: Array, quantiles: Array, legal: Array
) -> Array:
    """r + discount * each quantile of Z(s', argmax picks)."""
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
    """Sum over quantiles, mean over targets, of |level - 1[error < 0]| * huber(error).

    Dabney et al. (2018). The Huber term is not divided by kappa, and kappa 0 is the absolute error.
    """
    rows, samples = targets.shape
    gradient, total = np.zeros(quantiles.shape, quantiles.dtype), 0.0
    values, errors, losses = np.zeros(rows), np.zeros(rows), np.zeros(rows)
    for row in range(rows):
        for atom in range(len(levels)):
            quantile, level = quantiles[row, actions[row], atom], levels[atom]
            loss_sum = slope_sum = 0.0
            for sample in range(samples):
                error = targets[row, sample] - quantile
                loss, slope = huber(error, kappa) if kappa else (abs(error), np.sign(error))
                side = 1 - level if error < 0 else level
                loss_sum += side * loss
                slope_sum += side * slope
            losses[row] += loss_sum / samples
            values[row] += quantile / len(levels)
            gradient[row, actions[row], atom] = -weights[row] * slope_sum / (samples * rows)
        for sample in range(samples):
            errors[row] += (targets[row, sample] - values[row]) / samples
        total += weights[row] * losses[row]
    return total / rows, gradient, values, errors, losses
