"""How a learner chooses actions while it trains."""

from typing import Protocol

from valueq.compiled import Array


class Explorer(Protocol):
    def choose(self, q: Array, legal: Array) -> Array:
        """A legal action index for each row of Q-values."""

    def report(self) -> dict[str, float]:
        """The present settings, by TensorBoard tag."""
