"""Q-functions. They give outputs and apply a gradient, and know no reinforcement learning."""

from typing import Any, Protocol, Self

import numpy as np

from valueq.compiled import Array
from valueq.qfunctions.readout import PLAIN, Readout
from valueq.transitions import Transitions

# A description as plain data, whose "kind" says what reads it back, and the weights by name.
Saved = tuple[dict[str, Any], dict[str, Array]]
LARGEST_BATCH = 1024


class QFunction(Protocol):
    def values(self, obs: Array) -> Array:
        """Returns a new array with a row for each observation and a value for each action."""


class Trainable(QFunction, Protocol):
    def outputs(self, obs: Array) -> Array:
        """Returns what `values` is read from: a value for each member, action and atom."""

    def forward(self, obs: Array) -> Array:
        """Returns the outputs, computed so that `backward` can follow."""

    def backward(self, gradient: Array) -> None:
        """Takes a loss's gradient with respect to the outputs of the last `forward`."""

    def apply_gradient(self, lr: float, max_norm: float | None = None) -> None:
        """Takes one step down that loss, with the weights' gradient clipped to `max_norm`."""

    def copy(self) -> Self: ...

    def move_towards(self, other: Self, share: float) -> None:
        """weights <- (1 - share) * weights + share * the other's weights"""

    def calibrate(
        self, experience: Transitions, least_reward: float = 0.0, may_shrink: bool = False
    ) -> None:
        """Adapts to the scale of the observations and rewards seen so far, taking rewards to be
        of at least the size `least_reward`. Scales only grow, unless they `may_shrink`."""

    def noiseless(self) -> Trainable:
        """Returns itself, without any noise that it explores with."""

    def saved(self) -> Saved:
        """Returns its description and its weights, for a policy file."""


class Approximator(Protocol):
    """The `net` group: a family of Q-functions."""

    def build(self, readout: Readout = PLAIN, outputs: int | None = None) -> Trainable:
        """Returns one with weights of its own. `outputs` stands in for the number of actions."""


def in_batches(q: Any, obs: Array, size: int = LARGEST_BATCH) -> Array:
    """Returns `q.values` for any number of rows, in bounded memory."""
    firsts = range(0, len(obs), size)
    return np.concatenate([q.values(obs[first : first + size]) for first in firsts])
