"""The scales that make one set of defaults fit any environment's units."""

import numpy as np

from valueq.compiled import Array
from valueq.spaces.observations import LARGEST_REAL_BOUND, Observations

FEWEST_SAMPLES = 100
# Each change of scale disturbs learning a little, so only a clear outgrowing makes one.
OUTGROWN_INPUT, OUTGROWN_UNIT = 2.0, 4.0
# The largest reward is at most this many units.
RARE = 10


def input_scales(obs: Array, observations: Observations) -> tuple[Array, Array]:
    """Returns each column's centre and spread."""
    centre = obs.mean(axis=0, dtype=np.float64)
    extent = obs.max(axis=0).astype(np.float64) - obs.min(axis=0)
    # The standard deviation alone would magnify a flag that is rarely set.
    spread = np.maximum(obs.std(axis=0, dtype=np.float64), extent / 4)
    half_range = observations.high / 2 - observations.low / 2
    bounded = (half_range > 0) & (half_range < LARGEST_REAL_BOUND)
    unseen = np.where(bounded, half_range, np.maximum(np.abs(centre), 1))
    return centre, np.where(extent > 0, spread, unseen)


def value_unit(rewards: Array, least: float, present: float | None) -> float | None:
    """Returns the size of the rewards, where that should replace the `present` unit.

    That is their root mean square, which for a rare reward would be far too small by itself.
    """
    size = max(float(np.sqrt(np.mean(np.square(rewards)))), np.abs(rewards).max() / RARE, least)
    return size if size > OUTGROWN_UNIT * (present or 0) else None
