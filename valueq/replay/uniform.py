"""Uniform replay (Lin 1992)."""

import numpy as np

from valueq.compiled import Array, kernel
from valueq.replay.ring import Ring
from valueq.settings import Count
from valueq.spaces import Spaces


class UniformReplay:
    def __init__(self, spaces: Spaces, rng: np.random.Generator, capacity: Count) -> None:
        self.ring = Ring(spaces, capacity)
        self.rng = rng

    def sample(self, count: int) -> tuple[Array, Array]:
        return _evenly(self.rng.random(count), len(self.ring))

    def reprioritize(self, slots: Array, errors: Array) -> None:
        pass


@kernel
def _evenly(uniforms: Array, size: int) -> tuple[Array, Array]:
    """Takes a third of the time of `Generator.integers` at the size of a batch."""
    slots, weights = np.empty(len(uniforms), np.int64), np.empty(len(uniforms))
    for row in range(len(uniforms)):
        slots[row] = min(int(uniforms[row] * size), size - 1)
        weights[row] = 1.0
    return slots, weights
