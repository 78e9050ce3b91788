"""The scales that make one set of defaults fit any environment's units."""

import numpy as np

from valueq.compiled import Array, kernel
from valueq.spaces.observations import LARGEST_REAL_BOUND, Observations

FEWEST_SAMPLES = 100
# Each change of scale disturbs learning a little, so only a clear outgrowing makes one.
OUTGROWN_INPUT, OUTGROWN_UNIT = 2.0, 4.0
# The largest reward is at most this many units.
RARE = 10
SAMPLED_ROWS, MOST_NARROWED = 2000, 32


def input_scales(obs: Array, observations: Observations) -> tuple[Array, Array, Array]:
    """Returns each column's centre and spread, and whether it varies."""
    centre, deviation, extent = _statistics(obs)
    # The standard deviation alone would magnify a flag that is rarely set.
    spread = np.maximum(deviation, extent / 4)
    half_range = observations.high / 2 - observations.low / 2
    bounded = (half_range > 0) & (half_range < LARGEST_REAL_BOUND)
    unseen = np.where(bounded, half_range, np.maximum(np.abs(centre), 1))
    return centre, np.where(extent > 0, spread, unseen), extent > 0


def without_tails(obs: Array, spread: Array) -> Array:
    """Narrows the spread of a column that a few rows have stretched, as when a queue runs away.

    The usual values would otherwise look all alike to a network.
    """
    low, high = np.quantile(obs[:: 1 + len(obs) // SAMPLED_ROWS], [0.1, 0.9], axis=0)
    return np.where(high > low, np.clip(high - low, spread / MOST_NARROWED, spread), spread)


def reward_size(rewards: Array) -> float:
    """Returns the root mean square, which for a rare reward would be far too small by itself."""
    return max(float(np.sqrt(np.mean(np.square(rewards)))), float(np.abs(rewards).max()) / RARE)


def value_unit(rewards: Array, least: float, present: float, may_shrink: bool) -> float | None:
    """Returns the size of the rewards, where that should replace the `present` unit (0 if none)."""
    size = max(reward_size(rewards), least)
    has_shrunk = may_shrink and 0 < size < present / OUTGROWN_UNIT
    return size if size > OUTGROWN_UNIT * present or has_shrunk else None


@kernel
def _statistics(obs: Array) -> tuple[Array, Array, Array]:
    """Returns each column's mean, deviation and range. NumPy is ten times slower on narrow rows."""
    first = obs[0].astype(np.float64)
    sums, squares, lows, highs = np.zeros((4, len(first)))
    for row in range(len(obs)):
        for column in range(len(first)):
            value = obs[row, column] - first[column]
            sums[column] += value
            squares[column] += value * value
            lows[column], highs[column] = min(lows[column], value), max(highs[column], value)
    means = sums / len(obs)
    return first + means, np.sqrt(np.maximum(squares / len(obs) - means * means, 0)), highs - lows
