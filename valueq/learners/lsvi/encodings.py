"""The features of all the data, kept so that a round need not compute them again."""

from typing import Any

import numpy as np

from valueq.compiled import Array
from valueq.machine import require_memory
from valueq.qfunctions.features import EVERY, Features, as_matrix, encoded

BLOCK = 512


class Encodings:
    """Caches the features of rows that only grow in number, and encodes each whole block once.

    Blocks have fixed bounds, so that a resumed run rounds as an unbroken one does.
    """

    def __init__(self, features: Features) -> None:
        self.features = features
        self.done = 0
        self.held: tuple[Array, ...] = encoded(features, features.spaces.observations.zeros(0))

    def of(self, obs: Array) -> Any:
        if len(obs) > len(self.held[1]):
            require_memory("algo.max_transitions", len(obs), 4 * 8 * self.held[1].shape[1])
            self.held = tuple(_with_room(each, 2 * len(obs)) for each in self.held)
        for first in range(self.done, len(obs), BLOCK):
            for held, new in zip(
                self.held, encoded(self.features, obs[first : first + BLOCK]), strict=True
            ):
                held[first : first + len(new)] = new
        self.done = len(obs) - len(obs) % BLOCK
        indexes, values = (each if each is EVERY else each[: len(obs)] for each in self.held)
        return as_matrix(indexes, values, self.features.size)


def _with_room(rows: Array, count: int) -> Array:
    if rows is EVERY:
        return rows
    larger = np.zeros((count, rows.shape[1]), rows.dtype)  # Untouched pages take no memory.
    larger[: len(rows)] = rows
    return larger
