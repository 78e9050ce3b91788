"""Uniform replay (Lin 1992), and none at all."""

import itertools

import numpy as np

from valueq.compiled import Array, kernel
from valueq.replay import ring_for
from valueq.settings import Count, Size
from valueq.spaces import Spaces

# Enough beyond a batch for a network to calibrate on.
LATEST_MARGIN = 1000


class UniformReplay:
    STATE = ("ring", "rng")

    def __init__(
        self, spaces: Spaces, rng: np.random.Generator, capacity: Count, copies: int = 1
    ) -> None:
        self.ring = ring_for(spaces, capacity, copies)
        self.rng = rng

    def sample(self, count: int) -> tuple[Array, Array]:
        return _evenly(self.rng.random(count), len(self.ring))

    def reprioritize(self, slots: Array, errors: Array) -> None:
        pass


class Latest:
    """No replay: each batch is the newest transitions whose `n_step` steps have all happened.

    Parallel environments bring several updates due at once. Each of those gets the transitions
    that were newest at its own step.
    """

    STATE = ("ring", "arrived")

    def __init__(
        self, spaces: Spaces, copies: int, batch_size: Size, n_step: Size, train_every: Count
    ) -> None:
        self.copies = copies
        self.every = train_every
        self.lag = (n_step - 1) * copies
        self.ring = ring_for(spaces, batch_size * copies + self.lag + LATEST_MARGIN, copies)
        self.arrived = 0

    def sample(self, count: int) -> tuple[Array, Array]:
        added, every = self.ring.added, self.every
        if added > self.arrived:
            first = (max(self.arrived, added - self.copies) // every + 1) * every
            self._due_at = itertools.cycle(range(min(first, added), added + 1, every))
            self.arrived = added
        return _newest(count, next(self._due_at) - self.lag, self.ring.capacity)

    def reprioritize(self, slots: Array, errors: Array) -> None:
        pass


@kernel
def _newest(count: int, added: int, capacity: int) -> tuple[Array, Array]:
    slots = np.empty(count, np.int64)
    for row in range(count):
        slots[row] = max(added - count + row, 0) % capacity
    return slots, np.ones(count)


@kernel
def _evenly(uniforms: Array, size: int) -> tuple[Array, Array]:
    """Takes a third of the time of `Generator.integers` at the size of a batch."""
    slots, weights = np.empty(len(uniforms), np.int64), np.empty(len(uniforms))
    for row in range(len(uniforms)):
        slots[row] = min(int(uniforms[row] * size), size - 1)
        weights[row] = 1.0
    return slots, weights
