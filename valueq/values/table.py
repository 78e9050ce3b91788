"""Q as a table, with a row for each cell, or for each step and cell."""

import numpy as np

from valueq.compiled import Array, kernel
from valueq.machine import require_memory
from valueq.spaces import Spaces
from valueq.spaces.grid import timed_cell
from valueq.values import Saved
from valueq.values.features import OneHot


class Table:
    def __init__(self, features: OneHot, q: Array) -> None:
        self.features = features
        self.q = q
        self.axes = features.grid.axes

    def values(self, obs: Array) -> Array:
        return look_up(self.axes, self.q, obs)

    outputs = values

    def saved(self) -> Saved:
        return {"kind": "table", "features": self.features.describe()}, {"q": self.q}


def zeros(features: OneHot, spaces: Spaces, copies: int = 1) -> Array:
    """A table's array, if `copies` of it would fit in memory."""
    rows = features.size * (spaces.observations.horizon or 1)
    require_memory("The table", rows, copies * 8 * spaces.actions.count)
    return np.zeros((rows, spaces.actions.count))


def prefer_tried(q: Array, tried: Array) -> Array:
    """A copy in which an untried action, whose value is only a starting guess, comes last."""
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
