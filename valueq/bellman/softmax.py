"""The softmax, with an exponential that uses vector instructions, which libm's does not."""

import numpy as np

from valueq.compiled import Array, kernel_vectorized, kernel_vectorized_in_place

# Anything lower counts as this, whose exponential is lost beside 1 in float64.
LOWEST = -40.0
HALVINGS, TERMS = 6, 13


@kernel_vectorized
def softmax(logits: Array) -> Array:
    """Returns exp(x) / sum of exp(x) for each row x of a matrix, in float64."""
    rows, columns = logits.shape
    masses = np.empty((rows, columns))
    for row in range(rows):
        top = logits[row, 0]
        for column in range(columns):
            top = max(top, logits[row, column])
        for column in range(columns):
            masses[row, column] = np.float64(logits[row, column]) - top
    _exponentiate(masses.reshape(-1))
    for row in range(rows):
        total = 0.0
        for column in range(columns):
            total += masses[row, column]
        for column in range(columns):
            masses[row, column] /= total
    return masses


@kernel_vectorized_in_place
def _exponentiate(values: Array) -> None:
    """Replaces each x <= 0 by exp(x) = exp(x / 64)^64, using Taylor's series for exp(x / 64)."""
    for index in range(len(values)):
        small, result = (LOWEST if values[index] < LOWEST else values[index]) / 2**HALVINGS, 1.0
        for term in range(TERMS, 0, -1):
            result = 1.0 + result * (small * (1.0 / term))
        for _ in range(HALVINGS):
            result *= result
        values[index] = result
