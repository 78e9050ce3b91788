"""How a learner chooses actions while it trains."""

from typing import Protocol

from valueq.compiled import Array
from valueq.transitions import Transitions


class Explorer(Protocol):
    def choose(self, q: Array, legal: Array) -> Array:
        """A legal action index for each row of Q-values."""

    def report(self) -> dict[str, float]:
        """The present settings, by TensorBoard tag."""


class Bonus(Protocol):
    """An intrinsic reward. It learns from what is observed, and is computed when replayed."""

    scale: float  # About the size of the rewards that it adds.

    def observe(self, block: Transitions) -> None: ...

    def rewards(self, batch: Transitions) -> Array:
        """What to add to each one-step transition's reward, as things stand now."""

    def report(self) -> dict[str, float]: ...
