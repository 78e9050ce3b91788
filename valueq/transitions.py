"""The one format in which experience travels, from the environment to the update."""

import struct
from collections.abc import Callable
from functools import cached_property

import numpy as np

from valueq.compiled import Array
from valueq.spaces import Spaces

# (observations, legal actions) -> action indexes, each with one row per copy of the environment.
Actor = Callable[[Array, Array], Array]

# The values of `ended` besides 0. A time limit and the horizon both cut an episode.
CUT, TERMINATED = 1, 2


class Transitions:
    """Transitions stored as one record each, so that moving one is a single copy.

    `discount` is what the value of `next_obs` counts for: gamma^n, or 0 after termination.
    `ended` marks an episode's last step, and `copy` numbers the parallel environment.
    """

    STATE = ("records",)
    next_action: Array  # Only in a table's batches, and only if its backup asks for it.

    def __init__(self, records: Array) -> None:
        self.records = records
        self.bytes = records.view(np.uint8).reshape(len(records), records.itemsize)
        self.obs = records["obs"]
        self.action = records["action"]
        self.reward = records["reward"]
        self.discount = records["discount"]
        self.next_obs = records["next_obs"]
        self.next_legal = records["next_legal"]
        self.ended = records["ended"]
        self.copy = records["copy"]

    @cached_property
    def buffer(self) -> memoryview:
        return self.bytes.data

    @classmethod
    def zeros(cls, count: int, spaces: Spaces) -> "Transitions":
        return cls(np.zeros(count, record_type(spaces)))

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, rows: slice | Array) -> "Transitions":
        return Transitions(self.records[rows])


def record_type(spaces: Spaces, with_observations: bool = True) -> np.dtype:
    """From `next_obs` on, the fields describe the outcome: n-step returns swap them together."""
    observations = spaces.observations
    observation = (observations.dtype, (observations.width if with_observations else 0,))
    return np.dtype(
        [
            ("reward", np.float64),
            ("discount", np.float64),
            ("action", np.int32),
            ("copy", np.int32),
            ("obs", *observation),
            ("next_obs", *observation),
            ("next_legal", np.bool_, (spaces.actions.count,)),
            ("ended", np.int8),
        ],
        align=True,
    )


def record_packer(spaces: Spaces) -> Callable[..., None]:
    """(buffer, offset, each field in turn, with arrays as bytes): a third of the time of NumPy's
    assignments, which matters on every step."""
    size = spaces.observations.zeros(1).nbytes
    return struct.Struct(f"=ddii{size}s{size}s{spaces.actions.count}sb").pack_into


def discounts_by_ending(gamma: float) -> tuple[float, float, float]:
    """Indexed by `ended`. Only termination stops the bootstrap; a time limit does not."""
    return gamma, gamma, 0.0
