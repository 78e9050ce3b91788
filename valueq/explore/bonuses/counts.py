"""Novelty as 1 / sqrt(n), where n counts, or stands for, the visits to the state reached."""

from dataclasses import dataclass

import numpy as np

from valueq.compiled import Array, kernel, kernel_in_place
from valueq.errors import UsageError
from valueq.explore.bonuses import Novelty
from valueq.settings import Size
from valueq.spaces import grid
from valueq.spaces.grid import DEFAULT_BINS, MOST_CELLS, MOST_EXACT_VALUES, axes_for, bin_of, cell
from valueq.spaces.observations import LARGEST_REAL_BOUND, Observations
from valueq.transitions import Transitions

# The bins of a pixel, as in Bellemare et al. (2016).
PIXEL_BINS = 8
# Keeps the bonus of the unseen finite.
PRIOR_COUNT = 0.01


class Bins:
    """Cuts each number of an observation into bins. An unbounded one is squashed first."""

    def __init__(self, observations: Observations, bins: int | None) -> None:
        self.observations = observations
        fields = observations.fields
        low = np.concatenate([field.low for field in fields])
        high = np.concatenate([field.high for field in fields])

        def by_column(values: list) -> Array:
            return np.repeat(values, [field.size for field in fields])

        self.unbounded = np.flatnonzero(np.maximum(-low, high) >= LARGEST_REAL_BOUND)
        low[self.unbounded], high[self.unbounded] = -1, 1
        span, pixel = high - low, by_column([field.is_image for field in fields])
        whole = by_column([field.whole for field in fields]) & (bins is None)
        whole[self.unbounded] = False
        exact = whole & (span < np.where(pixel, PIXEL_BINS, MOST_EXACT_VALUES))
        exact |= by_column([field.categorical for field in fields])
        if bins is not None and exact.all():
            raise UsageError("These observations are discrete already, so remove bonus.bins.")
        self.axes = axes_for(low, span, exact, bins or np.where(pixel, PIXEL_BINS, DEFAULT_BINS))
        self.sizes = self.axes[:, grid.BINS]

    def numbers(self, obs: Array) -> Array:
        parts = [self.observations.part(obs, field) for field in self.observations.fields]
        numbers = np.concatenate(parts, axis=1, dtype=np.float32)
        if len(self.unbounded):
            numbers[:, self.unbounded] /= 1 + np.abs(numbers[:, self.unbounded])
        return numbers


@dataclass
class Count(Novelty):
    """MBIE-EB's bonus (Strehl and Littman 2008), on the cell of the next observation."""

    bins: Size | None

    STATE = (*Novelty.STATE, "counts")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.binning = Bins(self.spaces.observations, self.bins)
        if np.log2(self.binning.sizes).sum() > np.log2(MOST_CELLS):
            raise UsageError(
                f"bonus=count takes up to {MOST_CELLS:,} cells, and these observations make more. "
                "Use fewer bonus.bins, bonus=pseudo_count or bonus=rnd."
            )
        self.counts = np.zeros(int(self.binning.sizes.prod()))

    def learn(self, block: Transitions) -> None:
        _visit_cells(self.binning.axes, self.counts, self.binning.numbers(block.next_obs))

    def novelty(self, batch: Transitions) -> Array:
        return _cell_novelty(self.binning.axes, self.counts, self.binning.numbers(batch.next_obs))


@dataclass
class PseudoCount(Novelty):
    """n = rho (1 - rho') / (rho' - rho), where rho' is the density after seeing the observation
    once more (Bellemare et al. 2016). The density is a product of one histogram for each number."""

    bins: Size | None

    STATE = (*Novelty.STATE, "counts", "total")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.binning = Bins(self.spaces.observations, self.bins)
        sizes = self.binning.sizes.astype(np.int64)
        self.offsets = sizes.cumsum() - sizes
        self.counts = np.zeros(sizes.sum())
        self.total = 0

    def learn(self, block: Transitions) -> None:
        numbers = self.binning.numbers(block.next_obs)
        _visit_columns(self.binning.axes, self.offsets, self.counts, numbers)
        self.total += len(numbers)

    def novelty(self, batch: Transitions) -> Array:
        numbers = self.binning.numbers(batch.next_obs)
        return _density_novelty(self.binning.axes, self.offsets, self.counts, self.total, numbers)


@kernel_in_place
def _visit_cells(axes: Array, counts: Array, numbers: Array) -> None:
    for row in range(len(numbers)):
        counts[cell(axes, numbers[row])] += 1


@kernel
def _cell_novelty(axes: Array, counts: Array, numbers: Array) -> Array:
    novelty = np.empty(len(numbers))
    for row in range(len(numbers)):
        novelty[row] = 1 / np.sqrt(counts[cell(axes, numbers[row])] + PRIOR_COUNT)
    return novelty


@kernel_in_place
def _visit_columns(axes: Array, offsets: Array, counts: Array, numbers: Array) -> None:
    for row in range(len(numbers)):
        for column in range(len(axes)):
            counts[offsets[column] + bin_of(axes, column, numbers[row, column])] += 1


@kernel
def _density_novelty(
    axes: Array, offsets: Array, counts: Array, total: int, numbers: Array
) -> Array:
    novelty = np.empty(len(numbers))
    for row in range(len(numbers)):
        recoded = ratio = 1.0  # rho', and rho / rho', which does not underflow as rho does.
        for column in range(len(axes)):
            seen = counts[offsets[column] + bin_of(axes, column, numbers[row, column])]
            after = (seen + 1) / (total + 1)
            recoded = recoded * after if recoded > 1e-30 else 0.0
            ratio *= seen / max(total, 1) / after
        count = ratio * (1 - recoded) / (1 - ratio) if ratio < 1 else total
        novelty[row] = 1 / np.sqrt(count + PRIOR_COUNT)
    return novelty
