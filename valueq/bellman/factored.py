"""Q(s, a) as the mean of one output from each head (Seyde et al. 2023).

`heads` bounds each head's run of outputs. `choices` is (batch, head), and counts from each head's
own first output. `outputs` is (batch, output * atom).
"""

import numpy as np

from valueq.bellman.targets import best_action
from valueq.compiled import Array, kernel


@kernel
def best_choices(q: Array, legal: Array, heads: Array) -> Array:
    """Returns each head's best legal choice, or NO_ACTION. Together they maximise the mean."""
    choices = np.empty((len(q), len(heads) - 1), np.int32)
    for row in range(len(q)):
        for head in range(len(heads) - 1):
            first, end = heads[head], heads[head + 1]
            choices[row, head] = best_action(q[row, first:end], legal[row, first:end])
    return choices


@kernel
def mean_of_chosen(outputs: Array, choices: Array, heads: Array) -> Array:
    """Returns the joint action's outputs, shaped (batch, atom)."""
    atoms, count = outputs.shape[1] // heads[-1], len(heads) - 1
    means = np.zeros((len(outputs), atoms), outputs.dtype)
    for row in range(len(outputs)):
        for head in range(count):
            first = (heads[head] + max(choices[row, head], 0)) * atoms
            for atom in range(atoms):
                means[row, atom] += outputs[row, first + atom] / count
    return means


@kernel
def share_among_chosen(gradient: Array, choices: Array, heads: Array) -> Array:
    """Returns the gradient for the outputs, from the gradient for `mean_of_chosen`."""
    atoms, count = gradient.shape[1], len(heads) - 1
    shared = np.zeros((len(gradient), heads[-1] * atoms), gradient.dtype)
    for row in range(len(gradient)):
        for head in range(count):
            first = (heads[head] + max(choices[row, head], 0)) * atoms
            for atom in range(atoms):
                shared[row, first + atom] = gradient[row, atom] / count
    return shared
