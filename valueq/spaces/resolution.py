"""Checks that rows keep apart the observations that an environment tells apart."""

from typing import Any

import numpy as np

from valueq.compiled import Array, kernel_in_place
from valueq.errors import RunError
from valueq.spaces.grid import Bounds, bounds
from valueq.spaces.observations import Observations

# The numbers of observations after which they are judged: early, for short runs, and then again.
SAMPLE_SIZES = (250, 1000)
# A column is coarse if it has at most one value for this many observations: as the environment
# gives it, or in float32.
PER_GIVEN_VALUE, PER_FLOAT32_VALUE = 25, 250
# Differences below both of these are rounding noise.
RELATIVE_NOISE, ABSOLUTE_NOISE = 1e-10, 1e-4
# A difference matters only if it is this share of the column's range, not counting 0.
LEAST_SHARE = 1 / 32
# The share of its range by which a continuous column may stray beyond its bounds.
SLACK = 0.01


class Precision:
    """Looks among a run's first observations for a column whose few values float32 merges."""

    def __init__(self, observations: Observations) -> None:
        self.observations = observations
        self.seen = 0
        self._samples: list[Array] = []

    @property
    def is_done(self) -> bool:
        return self.seen >= SAMPLE_SIZES[-1]

    def add(self, observation: Any) -> None:
        """Takes an observation as the environment gave it. Raises RunError for a lost column."""
        self.seen += 1
        parts = [np.ravel(field.within(observation)) for field in self.observations.vectors]
        if not parts or self.seen > SAMPLE_SIZES[-1]:
            return
        self._samples.append(np.concatenate(parts, dtype=np.float64))
        if self.seen in SAMPLE_SIZES:
            samples = np.array(self._samples)
            for column in np.flatnonzero((samples != samples.astype(np.float32)).any(axis=0)):
                self._judge(int(column), np.unique(samples[:, column]))
        if self.is_done:
            self._samples.clear()

    def _judge(self, column: int, values: Array) -> None:
        """Takes the distinct values of a column, in order."""
        kept, firsts = np.unique(values.astype(np.float32), return_index=True)
        if len(values) * PER_GIVEN_VALUE > self.seen < len(kept) * PER_FLOAT32_VALUE:
            return
        lows, highs = values[firsts], np.maximum.reduceat(values, firsts)
        noise = np.minimum(RELATIVE_NOISE * np.abs(lows), ABSOLUTE_NOISE)
        lost = highs - lows > np.maximum(noise, LEAST_SHARE * np.ptp(values[values != 0]))
        if lost.any():
            raise RunError(
                f"the {self.observations.column_name(column)} takes values such as "
                f"{lows[lost][0]} and {highs[lost][0]}, which are one number in float32, so no "
                "policy could tell them apart. Subtract their common offset in the environment"
            )


class Range:
    """Stops a run whose observations leave the bounds that its table or features are built on.

    Where the user gave `low` or `high` in place of the space's bounds, clipping is intended.
    """

    def __init__(self, observations: Observations, low: Bounds, high: Bounds) -> None:
        self.observations = observations
        own = slice(observations.own_size)
        lows, highs = observations.low[own], observations.high[own]
        used_lows, used_highs = bounds(observations, low, high)
        slack = np.where(observations.whole[own], 0, SLACK * (used_highs - used_lows))
        self.lowest = np.where(low is None, lows - slack, -np.inf).astype(np.float32)
        self.highest = np.where(high is None, highs + slack, np.inf).astype(np.float32)

    def check(self, obs: Array) -> None:
        """Raises RunError if any row is out of bounds."""
        observations = self.observations
        own = obs[:, : observations.own_size]
        row, column = _first_outside(own, self.lowest, self.highest)
        if row >= 0:
            raise RunError(
                f"the {observations.column_name(column)} is {own[row, column]:g}, outside its "
                f"space's bounds of {observations.low[column]:g} to {observations.high[column]:g}. "
                "Tables and features cover only those bounds. Correct the observation_space, or "
                "give the range with features.low=[...] features.high=[...]"
            )


@kernel_in_place
def _first_outside(rows: Array, lowest: Array, highest: Array) -> tuple[int, int]:
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            if rows[row, column] < lowest[column] or rows[row, column] > highest[column]:
                return row, column
    return -1, -1
