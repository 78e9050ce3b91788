"""Storing transitions and drawing batches from them."""

from typing import Protocol

from valueq.compiled import Array
from valueq.replay.frames import FrameRing
from valueq.replay.ring import Ring
from valueq.spaces import Spaces


class Replay(Protocol):
    """Decides which of the ring's slots make up a batch."""

    ring: Ring

    def sample(self, count: int) -> tuple[Array, Array]:
        """Slots, and the importance weight of each."""

    def reprioritize(self, slots: Array, errors: Array) -> None:
        """Takes the unweighted errors of a batch just learned from."""


def ring_for(spaces: Spaces, capacity: int, copies: int) -> Ring:
    return (FrameRing if spaces.observations.images else Ring)(spaces, capacity, copies)
