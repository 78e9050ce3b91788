"""Q-values less a penalty for what a log does not cover. A greedy policy then keeps to the log."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from valueq.compiled import Array, kernel
from valueq.qfunctions import Saved
from valueq.qfunctions.features import EVERY, encoded
from valueq.qfunctions.linear import LinearQ


@dataclass
class Constrained:
    """`rule` gives the logits of the rule that made the log. For each (share, weight) of
    `penalties`, an action whose chance is under that share of the likeliest one's loses the weight
    times the logarithm of how far under."""

    q: Any
    rule: Any
    penalties: list[tuple[float, float]]

    def values(self, obs: Array) -> Array:
        return self.q.values(obs) - penalty(self.rule.values(obs), self.penalties)

    def saved(self) -> Saved:
        parts = {"q": self.q.saved(), "rule": self.rule.saved()}
        weights = {
            f"{part}/{name}": each for part in parts for name, each in parts[part][1].items()
        }
        described = {part: description for part, (description, _) in parts.items()}
        return {"kind": "constrained", "penalties": self.penalties, **described}, weights


def penalty(logits: Array, penalties: list[tuple[float, float]]) -> Any:
    shortfall = logits.max(axis=1, keepdims=True).astype(float) - logits
    return sum(weight * (np.log(share) + shortfall).clip(0) for share, weight in penalties)


@dataclass
class Pessimistic:
    """A linear Q, less `weight` times the norm of phi under each action's inverse Gram matrix."""

    q: LinearQ
    inverses: Array
    weight: float

    def values(self, obs: Array) -> Array:
        return self.q.values(obs) - self.weight * norms(
            *encoded(self.q.features, obs), self.inverses
        )

    def saved(self) -> Saved:
        description, weights = self.q.saved()
        described = {"kind": "pessimistic", "q": description, "weight": self.weight}
        return described, weights | {"inverses": self.inverses}


def norms(indexes: Array, values: Array, inverses: Array) -> Array:
    """Returns sqrt(phi^T inverse phi) for each encoded observation and each matrix."""
    if indexes is not EVERY:
        return _sparse_norms(indexes, values, inverses)
    squares = [np.vecdot(values @ inverse, values) for inverse in inverses]
    return np.sqrt(np.column_stack(squares).clip(0))


@kernel
def _sparse_norms(indexes: Array, values: Array, inverses: Array) -> Array:
    norms = np.empty((len(indexes), len(inverses)))
    for row in range(len(indexes)):
        for action in range(len(inverses)):
            square = 0.0
            for one in range(indexes.shape[1]):
                for other in range(indexes.shape[1]):
                    entry = inverses[action, indexes[row, one], indexes[row, other]]
                    square += values[row, one] * entry * values[row, other]
            norms[row, action] = np.sqrt(max(square, 0.0))
    return norms
