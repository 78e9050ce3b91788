"""Storing transitions and drawing batches from them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from valueq.compiled import Array
from valueq.errors import RunError
from valueq.replay.frames import FrameRing
from valueq.replay.histories import HistoryRing
from valueq.replay.ring import Ring
from valueq.settings import Count
from valueq.spaces import Spaces


@dataclass(eq=False)
class Replay:
    """The `buffer` group. It stores transitions in `ring`, and a rule draws slots from that.

    A rule gives `sample`. One that depends on errors also defines
    `reprioritize(slots, priorities)`, which gets the error of each slot just learned from.
    """

    spaces: Spaces
    rng: np.random.Generator
    capacity: Count
    copies: int

    STATE: ClassVar[tuple[str, ...]] = ("ring", "rng")
    reprioritize: ClassVar[Callable[..., None] | None] = None

    def __post_init__(self) -> None:
        spaces = self.spaces
        kind = HistoryRing if spaces.history else FrameRing if spaces.single.images else Ring
        self.ring: Ring = kind(spaces, self.capacity, self.copies)

    def sample(self, count: int) -> tuple[Array, Array]:
        """Returns `count` slots below len(ring), and the importance weight of each."""
        raise NotImplementedError

    def __init_subclass__(cls) -> None:
        if "sample" in vars(cls) and not cls.__module__.startswith("valueq."):
            cls.sample = _checked(cls.sample)  # type: ignore[method-assign]


def _checked(sample: Callable[..., Any]) -> Callable[..., tuple[Array, Array]]:
    """Wraps a user's rule, because kernels index by its slots without looking."""

    def checked(self: Replay, count: int) -> tuple[Array, Array]:
        slots, weights = map(np.asarray, sample(self, count))
        is_shaped = slots.shape == weights.shape == (count,) and slots.dtype.kind in "iu"
        if not is_shaped or slots.min() < 0 or slots.max() >= len(self.ring):
            raise RunError(
                f"{type(self).__name__}.sample must give {count} whole numbers from 0 to "
                f"{len(self.ring) - 1}, and as many weights"
            )
        return slots.astype(np.int64), weights.astype(float)

    return checked
