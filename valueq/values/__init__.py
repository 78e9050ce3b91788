"""Q-functions. They give outputs and absorb a gradient, and know no reinforcement learning."""

from typing import Any, Protocol, Self

from valueq.compiled import Array
from valueq.transitions import Transitions

# A description as plain data, whose "kind" says what reads it back, and the weights by name.
Saved = tuple[dict[str, Any], dict[str, Array]]


class QFunction(Protocol):
    def values(self, obs: Array) -> Array:
        """A new array with a row for each observation and a value for each action."""

    def saved(self) -> Saved: ...


class Trainable(QFunction, Protocol):
    def forward(self, obs: Array) -> Array:
        """The outputs, computed so that `absorb` can follow."""

    def absorb(self, gradient: Array, lr: float, max_norm: float) -> None:
        """Takes one step down a loss, given its gradient with respect to the last `forward`."""

    def copy(self) -> Self: ...

    def move_towards(self, other: Self, share: float) -> None:
        """weights <- (1 - share) * weights + share * the other's weights"""

    def calibrate(self, experience: Transitions) -> None:
        """Adapts to the scale of the observations and rewards seen so far."""


class Approximator(Protocol):
    """The `net` group: a family of Q-functions."""

    def build(self) -> Trainable:
        """A new member of the family, with weights of its own."""
