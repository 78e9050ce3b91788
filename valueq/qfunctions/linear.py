"""Q(s, a) = phi(s) . weights[:, a], in float64, trained by plain gradient descent."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from valueq.compiled import Array, kernel, kernel_in_place
from valueq.errors import UsageError
from valueq.machine import require_memory
from valueq.qfunctions import Saved
from valueq.qfunctions.features import EVERY, Features, encoded
from valueq.qfunctions.readout import PLAIN, Readout
from valueq.settings import Finite
from valueq.transitions import Transitions


class LinearQ:
    """With a horizon, each step has weights of its own, one block after another."""

    STATE = ("weights", "unitless")

    def __init__(self, features: Features, weights: Array) -> None:
        self.features = features
        self.weights = weights
        self.unitless = False  # Whether it has been learning without any reward to give a unit.
        self._timed = bool(features.spaces.observations.horizon)
        # Q is the mean of the heads, so each must move this much further for `lr` to mean the same.
        self._head_count = len(features.spaces.actions.heads) - 1

    @classmethod
    def zeros(cls, features: Features, outputs: int) -> Self:
        rows = features.size * (features.spaces.observations.horizon or 1)
        require_memory("The features", rows, 3 * 8 * outputs)
        return cls(features, np.zeros((rows, outputs)))

    def encode(self, obs: Array) -> tuple[Array, Array]:
        indexes, values = encoded(self.features, obs)
        if self._timed:
            indexes = np.arange(self.features.size) if indexes is EVERY else indexes
            indexes = indexes + self.features.size * obs[:, -1:].astype(np.int64)
        return indexes, values

    def outputs(self, obs: Array) -> Array:
        return combine(*self.encode(obs), self.weights)

    values = outputs

    def forward(self, obs: Array) -> Array:
        self._encoded = self.encode(obs)
        return combine(*self._encoded, self.weights)

    def backward(self, gradient: Array) -> None:
        self._gradient = gradient

    def apply_gradient(self, lr: float, max_norm: float | None = None) -> None:
        if max_norm:
            whole = np.zeros_like(self.weights)
            accumulate(*self._encoded, self._gradient, 1.0, whole)
            lr /= max(float(np.linalg.norm(whole)) / max_norm, 1)
        accumulate(*self._encoded, self._gradient, -lr * self._head_count, self.weights)

    def copy(self) -> Self:
        return type(self)(self.features, self.weights.copy())

    def move_towards(self, other: Self, share: float) -> None:
        self.weights *= 1 - share
        self.weights += share * other.weights

    def calibrate(
        self, experience: Transitions, least_reward: float = 0.0, may_shrink: bool = False
    ) -> None:
        """Rescales what a bonus taught it before any reward came. The rest has the right unit."""
        if self.unitless and least_reward:
            self.weights *= least_reward
        self.unitless = not least_reward

    def noiseless(self) -> Self:
        return self

    def saved(self) -> Saved:
        return {"kind": "linear", "features": self.features.describe()}, {"weights": self.weights}


@dataclass
class Linear:
    """`net=linear`. `initial` gives a starting weight for each feature; they are 0 otherwise."""

    features: Features
    initial: list[Finite] | None = None
    factored: bool | Literal["auto"] = False  # The run reads this, and the spaces have the outcome.

    def build(self, readout: Readout = PLAIN, outputs: int | None = None) -> LinearQ:
        if readout != PLAIN:
            raise UsageError("net=linear gives one value for each action. Use net=standard.")
        q = LinearQ.zeros(self.features, outputs or self.features.spaces.actions.count)
        if self.initial is not None:
            if len(self.initial) != len(q.weights):
                raise UsageError(f"net.initial needs {len(q.weights)} numbers, one per feature.")
            q.weights[:] = np.array(self.initial)[:, None]
        return q


def combine(indexes: Array, values: Array, weights: Array) -> Array:
    """Returns Phi @ weights, for features given as `encode` gives them."""
    return values @ weights if indexes is EVERY else _combine_sparse(indexes, values, weights)


@kernel
def _combine_sparse(indexes: Array, values: Array, weights: Array) -> Array:
    outputs = np.zeros((len(indexes), weights.shape[1]))
    for row in range(len(indexes)):
        for entry in range(indexes.shape[1]):
            value, index = values[row, entry], np.uint64(indexes[row, entry])
            for output in range(weights.shape[1]):
                outputs[row, output] += value * weights[index, output]
    return outputs


@kernel_in_place
def accumulate(indexes: Array, values: Array, outputs: Array, scale: float, total: Array) -> None:
    """total += scale * Phi.T @ outputs"""
    for row in range(len(values)):
        for output in range(total.shape[1]):
            if outputs[row, output] != 0:
                step = scale * outputs[row, output]
                for entry in range(values.shape[1]):
                    index = indexes[row, entry] if len(indexes) else entry
                    total[index, output] += step * values[row, entry]
