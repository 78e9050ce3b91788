"""All transitions so far, with repeats merged. In a discrete space its size is bounded."""

import numpy as np

from valueq.compiled import Array
from valueq.spaces import Spaces
from valueq.transitions import TERMINATED, Transitions


class DistinctTransitions:
    """Transitions that differ only in reward and in time share a row, with the mean reward."""

    STATE = ("records", "tallies", "size")

    def __init__(self, spaces: Spaces) -> None:
        self.spaces = spaces
        self.clear()

    def clear(self) -> None:
        self.records = Transitions.zeros(1024, self.spaces).records
        self.tallies = np.zeros((1024, 2))  # The count and the sum of rewards.
        self.size = 0
        self._row_of: dict[bytes, int] = {}

    def rows(self) -> Transitions:
        rows = Transitions(self.records[: self.size])
        rows.reward[:] = self.tallies[: self.size, 1] / self.counts()
        return rows

    def counts(self) -> Array:
        return self.tallies[: self.size, 0]

    def add(self, block: Transitions) -> Array:
        """Stores the transitions, and returns the row of each."""
        row_of = self._row_of
        if len(row_of) < self.size:  # Restored from a checkpoint, or thinned.
            row_of.update({key: row for row, key in enumerate(self._keys(self.rows()))})
        rows = np.array(
            [row_of.setdefault(key, len(row_of)) for key in self._keys(block)], np.int64
        )
        self.size = len(row_of)
        if self.size > len(self.records):
            self.records = np.resize(self.records, 2 * self.size)
            self.tallies = np.pad(self.tallies, ((0, 2 * self.size - len(self.tallies)), (0, 0)))
        self.records[rows] = block.records
        np.add.at(self.tallies, rows, np.column_stack([np.ones(len(rows)), block.reward]))
        return rows

    def thin(self, importance: Array, count: int, rng: np.random.Generator) -> None:
        """Keeps about `count` rows, each with a chance in proportion to its importance, up to 1.

        A kept row's count is divided by its chance, so sums over the data keep their expectation.
        """
        falling = np.sort(importance)[::-1]
        # Try making the k most important rows certain, and take the first k that is enough.
        levels = np.cumsum(falling[::-1])[::-1][:count] / np.arange(count, 0, -1)
        chances = np.minimum(importance / levels[np.argmax(falling[:count] <= levels)], 1)
        # Evenly spaced draws cover each stretch of the run.
        kept = np.flatnonzero(np.diff(np.floor(np.cumsum(np.append(rng.random(), chances)))))
        self.size = len(kept)
        self.records[: self.size] = self.records[kept]
        self.tallies[: self.size] = self.tallies[kept] / chances[kept, None]
        self.tallies[self.size :] = 0
        self._row_of.clear()

    def _keys(self, block: Transitions) -> list[bytes]:
        own = slice(self.spaces.observations.own_size)
        columns = [block.obs[:, own], block.next_obs[:, own], block.action, block.next_legal]
        table = np.column_stack([*columns, block.ended == TERMINATED]).astype(np.float32, order="C")
        return table.view(f"V{4 * table.shape[1]}").ravel().tolist()
