"""Statistical tests of whether samples agree with a model, built to raise no false alarm."""

import math

import numpy as np

from valueq.compiled import Array

# A test fails at odds of about e^20 to 1, which leaves room for trying thousands of groups.
LOG_ODDS = 20.0
# How many draws the model's own probabilities count for in the rival to it.
PRIOR_DRAWS = 4.0

_log_gamma = np.vectorize(math.lgamma, otypes=[float])


def too_frequent(groups: Array, categories: Array, probabilities: Array) -> int | None:
    """Returns a draw whose category came too often to have its stated probability, if any did.

    Each argument has an entry for each draw, and the draws of a group share one distribution.
    The evidence is the Bayes factor of a Dirichlet prior against the model, for each group and
    for all together. It stays valid however the groups to draw from were chosen.
    """
    if not len(groups):
        return None
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    cells = group * (categories.max() + 1) + categories
    _, draw, counts = np.unique(cells, return_index=True, return_counts=True)
    stated, owner = probabilities[draw], group[draw]
    prior = PRIOR_DRAWS * stated
    by_cell = _log_gamma(prior + counts) - _log_gamma(prior) - counts * np.log(stated)
    evidence = (
        np.bincount(owner, by_cell) + math.lgamma(PRIOR_DRAWS) - _log_gamma(PRIOR_DRAWS + sizes)
    )
    if max(evidence.max(), evidence.sum()) <= LOG_ODDS:
        return None
    excess = counts - stated * sizes[owner]
    return int(draw[np.where(owner == evidence.argmax(), excess, -np.inf).argmax()])


def biased_group(groups: Array, errors: Array) -> Array | None:
    """Returns a mask of the samples in a group whose errors do not average 0, if there is one.

    This is the empirical Bernstein bound, with the largest error of any group for the range. So
    one rare large reward, seen anywhere, excuses its absence elsewhere.
    """
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    means = np.bincount(group, errors) / sizes
    variances = np.bincount(group, np.square(errors - means[group])) / sizes
    allowed = np.sqrt(2 * variances * LOG_ODDS / sizes) + np.abs(errors).max() * LOG_ODDS / sizes
    excess = np.abs(means) - allowed
    return group == excess.argmax() if excess.max() > 0 else None
