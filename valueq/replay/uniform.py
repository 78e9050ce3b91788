"""Uniform replay (Lin 1992), the same by folds, and none at all."""

import functools
import itertools
from typing import Annotated

import numpy as np
from msgspec import Meta

from valueq.compiled import Array, kernel
from valueq.errors import UsageError
from valueq.logs.log import Log
from valueq.replay import Replay
from valueq.settings import Count, Size
from valueq.spaces import Spaces

# Enough beyond a batch for a network to calibrate on.
LATEST_MARGIN = 1000
Folds = Annotated[int, Meta(ge=2, le=20, description="a whole number from 2 to 20")]
_ones = functools.cache(np.ones)


class UniformReplay(Replay):
    """Every stored transition is equally likely."""

    def sample(self, count: int) -> tuple[Array, Array]:
        # Generator.integers takes three times as long, at the size of a batch.
        positions = self.rng.random(count)
        positions *= float(min(self.ring.added, self.capacity))
        return positions.astype(np.int64), _ones(count)


class FoldReplay(Replay):
    """For cross-validation on a log. Batches go to `count` networks in turn, and each leaves out
    one fold of the episodes."""

    def __init__(self, spaces: Spaces, rng: np.random.Generator, log: Log, count: Folds) -> None:
        super().__init__(spaces, rng, len(log.moves), 1)
        self.count, folds = count, log.folds(count)[log.moves]
        slots = [np.flatnonzero(folds != fold) for fold in range(count)]
        if not all(map(len, slots)):
            raise UsageError(f"{len(folds)} transitions are too few to cross-validate on.")
        self._turns = itertools.cycle(slots)

    def sample(self, count: int) -> tuple[Array, Array]:
        slots = next(self._turns)
        return slots[(self.rng.random(count) * len(slots)).astype(np.int64)], _ones(count)


class Latest(Replay):
    """No replay: each batch is the newest transitions whose `n_step` steps have all happened.

    Parallel environments bring several updates due at once. Each of those gets the transitions
    that were newest at its own step.
    """

    STATE = ("ring", "arrived")

    def __init__(
        self,
        spaces: Spaces,
        rng: np.random.Generator,
        copies: int,
        batch_size: Size,
        n_step: Size,
        train_every: Count,
    ) -> None:
        self.every = train_every
        self.lag = (n_step - 1) * copies
        self.arrived = 0
        super().__init__(spaces, rng, batch_size * copies + self.lag + LATEST_MARGIN, copies)

    def sample(self, count: int) -> tuple[Array, Array]:
        added, every = self.ring.added, self.every
        if self.copies == 1:
            return _newest(count, added - self.lag, self.capacity), _ones(count)
        if added > self.arrived:
            first = (max(self.arrived, added - self.copies) // every + 1) * every
            self._due_at = itertools.cycle(range(min(first, added), added + 1, every))
            self.arrived = added
        return _newest(count, next(self._due_at) - self.lag, self.capacity), _ones(count)


@kernel
def _newest(count: int, added: int, capacity: int) -> Array:
    slots = np.empty(count, np.int64)
    for row in range(count):
        slots[row] = max(added - count + row, 0) % capacity
    return slots
