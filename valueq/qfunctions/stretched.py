"""A Q-function whose lowest values are on a logarithmic scale.

With layer norm, a network's outputs span a few hundred rewards at most. Where costs run away, the
values span millions, and a network that cannot follow them does not learn the way back.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from valueq.compiled import Array
from valueq.qfunctions import Saved

STEEPEST = 20.0  # The logarithm of the largest slope.
# The largest errors that count in full, in reaches: beyond the reach, and within it.
LARGEST_FAR_ERROR, LARGEST_NEAR_ERROR = 3.0, 100.0


@dataclass
class Stretch:
    """An output down to `reach` below a `good` one is its own value. Each further reach makes the
    value's distance e times as large. Outputs keep their order, so the greedy policy is theirs."""

    good: float = 0.0
    reach: float = 0.0

    STATE = ("good", "reach")

    def __call__(self, outputs: Any, xp: Any = np) -> tuple[Any, Any]:
        """Returns the values, and their slopes."""
        beyond = ((self.good - outputs) / self.reach - 1).clip(0.0, STEEPEST)
        slopes = xp.exp(beyond)
        return outputs - self.reach * (slopes - 1 - beyond), slopes


@dataclass
class Stretched:
    """`q` under a stretch. If `q` can be trained, so can this."""

    q: Any
    stretch: Stretch

    def values(self, obs: Array) -> Array:
        return self.stretch(self.q.values(obs))[0]

    def outputs(self, obs: Array) -> Array:
        return self.stretch(self.q.outputs(obs))[0]

    def forward(self, obs: Array) -> Array:
        values, self._slopes = self.stretch(self.q.forward(obs))
        return values

    def backward(self, gradient: Array) -> None:
        """Divides by the slope, as Newton's method would, so that a far value's error counts
        relative to its size. The slope does not depend on the target, so Q is still its mean."""
        largest = np.where(self._slopes > 1, LARGEST_FAR_ERROR, LARGEST_NEAR_ERROR)
        limit = (largest * self.stretch.reach / len(gradient)).astype(gradient.dtype)
        self.q.backward((gradient / self._slopes).clip(-limit, limit))

    def apply_gradient(self, lr: float, max_norm: float | None = None) -> None:
        self.q.apply_gradient(lr, max_norm)

    def move_towards(self, other: Stretched, share: float) -> None:
        self.q.move_towards(other.q, share)

    def saved(self) -> Saved:
        description, weights = self.q.saved()
        stretch = [self.stretch.good, self.stretch.reach]
        return {"kind": "stretched", "q": description, "stretch": stretch}, weights
