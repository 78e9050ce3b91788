"""Q as a table, with a row for each cell, or for each step and cell."""

from typing import Self, TypeGuard

import numpy as np

from valueq.compiled import Array, kernel
from valueq.errors import UsageError
from valueq.machine import require_memory
from valueq.qfunctions import Saved
from valueq.qfunctions.features import Features, OneHot
from valueq.spaces.grid import timed_cell


class Table:
    """`q` has a row for each cell, or for each step and cell, and a column for each action."""

    STATE = ("q",)

    def __init__(self, features: OneHot, q: Array) -> None:
        if q.shape != (shape := _shape(features)):
            raise ValueError(f"a table's values have the shape {q.shape}, and it needs {shape}")
        self.features = features
        self.q = q
        self.axes = features.grid.axes

    @classmethod
    def zeros(cls, features: OneHot, copies: int = 1) -> Self:
        """Returns a table of zeros, if that many copies of it would fit in memory."""
        rows, actions = _shape(features)
        require_memory("The table", rows, copies * 8 * actions)
        return cls(features, np.zeros((rows, actions)))

    def rows(self, obs: Array) -> Array:
        """Returns the row of `q` that belongs to each observation."""
        return self.features.grid.timed_cells(obs)

    def values(self, obs: Array) -> Array:
        return look_up(self.axes, self.q, obs)

    outputs = values

    def saved(self) -> Saved:
        return {"kind": "table", "features": self.features.describe()}, {"q": self.q}


def has_cells(features: Features) -> TypeGuard[OneHot]:
    """Returns whether the features are the cells of a grid, which is how a table reads them."""
    return type(features).encode is OneHot.encode


def _shape(features: OneHot) -> tuple[int, int]:
    if not has_cells(features):
        raise UsageError("A table takes features=one_hot. For others, use algo=linear_q.")
    spaces = features.spaces
    return features.size * (spaces.observations.horizon or 1), spaces.actions.count


def prefer_tried(q: Array, tried: Array) -> Array:
    """Returns a copy in which an untried action, whose value is only a guess, comes last."""
    worst = np.where(tried, q, np.inf).min(axis=1, keepdims=True)
    return np.where(tried, q, np.minimum(q, just_below(worst)))


def just_below(values: Array) -> Array:
    """Returns values that are lower by enough to show in float32 too, whatever their unit."""
    finite = np.where(np.isfinite(values), values, 0)
    return values - np.maximum(1e-6 * np.abs(finite), 1e-30)


@kernel
def look_up(axes: Array, q: Array, obs: Array) -> Array:
    values = np.empty((len(obs), q.shape[1]))
    for row in range(len(obs)):
        state = timed_cell(axes, obs[row])
        for action in range(q.shape[1]):
            values[row, action] = q[state, action]
    return values
