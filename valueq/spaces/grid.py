"""Observations as numbered cells, for tables and counts."""

import math

import numpy as np

from valueq.compiled import Array, kernel, kernel_in_place
from valueq.errors import UsageError
from valueq.spaces.observations import LARGEST_REAL_BOUND, Observations

DEFAULT_BINS = 20
MOST_CELLS = 2**24
# A Box of integers with more values than this is binned like any other.
MOST_EXACT_VALUES = 1024

# The columns of `axes`, which has a row for each column of an observation.
LOW, BINS_PER_UNIT, BINS = range(3)

Bounds = list[float] | None


def bounds(observations: Observations, low: Bounds, high: Bounds) -> tuple[Array, Array]:
    """Returns the low and high ends of each column: those given, or else the space's own."""
    if observations.images:
        raise UsageError("Tables and linear features cannot hold images. Use algo=auto.")
    width, times = observations.repeats
    lows, highs = (
        own[: observations.own_size].copy() for own in (observations.low, observations.high)
    )
    mistake = UsageError(f"features.low and features.high need {width} numbers each, low first.")
    for ends, given in ((lows, low), (highs, high)):
        if given is not None:
            if len(given) != width:
                raise mistake
            ends[: width * times] = np.tile(given, times)
    if (lows > highs).any():
        raise mistake
    if not (np.maximum(-lows, highs) < LARGEST_REAL_BOUND).all():
        raise UsageError(
            "Some observations are unbounded, so they cannot be cut into cells or scaled. Give "
            "ranges with features.low=[...] features.high=[...], or use algo=auto."
        )
    return lows, highs


def axes_for(lows: Array, span: Array, exact: Array, bins: int | Array) -> Array:
    """Returns a row for each column: its low end, its bins per unit, and its number of bins."""
    sizes = np.where(exact, span + 1, bins)
    return np.column_stack([lows, np.where(exact, 1, sizes / np.where(span > 0, span, 1)), sizes])


class Grid:
    """Whole-valued columns keep their values, and others are cut into `bins` equal parts.

    The last column counts fastest. The time within the episode is no part of a cell.
    """

    def __init__(
        self,
        observations: Observations,
        bins: int | None = None,
        low: Bounds = None,
        high: Bounds = None,
    ) -> None:
        self.horizon = observations.horizon
        lows, highs = bounds(observations, low, high)
        span, own = highs - lows, slice(observations.own_size)
        small = observations.whole[own] & (span < MOST_EXACT_VALUES) & (bins is None)
        self.exact = exact = small | (observations.classes[own] > 0)
        if bins is not None and exact.all():
            raise UsageError("These observations are discrete already, so remove the bins setting.")
        self.axes = axes_for(lows, span, exact, bins or DEFAULT_BINS)
        self.sizes = self.axes[:, BINS].astype(np.int64)
        self.count = math.prod(self.sizes.tolist())
        if self.count > MOST_CELLS:
            smaller = "a shorter env.history" if observations.repeats[1] > 1 else "fewer bins"
            raise UsageError(
                f"These observations make about 1e{math.log10(self.count):.0f} cells, and a table "
                f"takes up to {MOST_CELLS:,}. Use {smaller}, algo=linear_q or algo=auto."
            )

    def cells(self, obs: Array) -> Array:
        return _cells(self.axes, obs)

    def timed_cells(self, obs: Array) -> Array:
        """Returns each observation's row in a table that has all cells for each step in turn."""
        return self.cells(obs) + (self.count * obs[:, -1].astype(np.int64) if self.horizon else 0)

    def rows(self, cells: Array) -> Array:
        """Returns the observations of cells whose columns are all whole."""
        digits = np.column_stack(np.unravel_index(cells, self.sizes))
        return (digits + self.axes[:, LOW]).astype(np.float32)

    def centres(self) -> Array:
        """Returns `every_row`, with the middle of each bin where a column is cut into bins."""
        rows, (low, per_unit, _) = self.every_row(), self.axes[: len(self.exact)].T
        own = rows[:, : len(self.exact)]
        own[:] = np.where(self.exact, own, low + (own - low + 0.5) / per_unit)
        return rows

    def every_row(self) -> Array:
        """Returns the observation of each cell in turn; with a horizon, at each step in turn."""
        rows = self.rows(np.arange(self.count))
        if not self.horizon:
            return rows
        times = np.repeat(np.arange(self.horizon, dtype=np.float32), self.count)
        return np.column_stack([np.tile(rows, (self.horizon, 1)), times])


@kernel_in_place
def bin_of(axes: Array, column: int, value: float) -> int:
    position = (value - axes[column, LOW]) * axes[column, BINS_PER_UNIT]
    return int(min(max(position, 0.0), axes[column, BINS] - 1))


@kernel_in_place
def cell(axes: Array, row: Array) -> int:
    number = 0
    for column in range(len(axes)):
        number = number * int(axes[column, BINS]) + bin_of(axes, column, row[column])
    return number


@kernel_in_place
def timed_cell(axes: Array, row: Array) -> int:
    """Returns the row's cell, offset by step * cells if the row ends with the time step."""
    number = cell(axes, row)
    if len(row) > len(axes):
        cells = 1
        for column in range(len(axes)):
            cells *= int(axes[column, BINS])
        number += int(row[-1]) * cells
    return number


@kernel
def _cells(axes: Array, obs: Array) -> Array:
    numbers = np.empty(len(obs), np.int64)
    for row in range(len(obs)):
        numbers[row] = cell(axes, obs[row])
    return numbers
