"""Storage for the newest transitions, which reads them back as n-step transitions."""

from typing import ClassVar

import numpy as np

from valueq.compiled import Array, kernel
from valueq.machine import require_memory
from valueq.spaces import Spaces
from valueq.transitions import Transitions, record_type

NONE = -1


class Ring:
    """Holds single steps in the order they happened, and overwrites the oldest when full.

    `following[slot]` is how many slots later its episode's next step lies, or 0 if there is none
    yet. That holds however the parallel copies take turns.
    """

    STATE: ClassVar[tuple[str, ...]] = ("added", "records", "following", "open_steps")
    GROWING: ClassVar[tuple[str, ...]] = ("records", "following")

    def __init__(self, spaces: Spaces, capacity: int, copies: int = 1) -> None:
        self.spaces = spaces
        self.capacity = capacity
        self.added = 0
        record = self._record_type()
        require_memory("buffer.capacity", capacity, record.itemsize + 4 + self._extra_bytes())
        self.records = np.zeros(capacity, record)
        self.stored = Transitions(self.records)
        self.following = np.zeros(capacity, np.int32)
        self.open_steps = np.full(copies, NONE)  # Each copy's newest step, if its episode goes on.
        assert record.fields is not None
        self._outcome_offset = record.fields["next_obs"][1]

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def _record_type(self) -> np.dtype:
        return record_type(self.spaces)

    def _extra_bytes(self) -> int:
        return 0

    def keep_frames_on(self, device: object) -> None:
        """Does nothing, since small observations cost less to send than to gather on a device."""

    def filled(self) -> Transitions:
        """Returns the stored transitions, by slot."""
        return self.stored[: len(self)]

    def add(self, block: Transitions) -> None:
        _write(self.stored.bytes, self.following, self.open_steps, self.added, block.bytes,
               block.env_index, block.ended)  # fmt: skip
        self.added += len(block.bytes)

    def cut_episodes(self) -> None:
        """Notes that no environment's next step follows on from its last."""
        self.open_steps.fill(NONE)

    def batch(self, slots: Array, n_step: int = 1) -> Transitions:
        """Returns a new batch, as `read` fills one."""
        return self.read(slots, n_step, Transitions.zeros(len(slots), self.spaces))

    def read(self, slots: Array, n_step: int, batch: Transitions) -> Transitions:
        """Fills `batch` with transitions that start at `slots` and span up to `n_step` steps."""
        stored = self.stored
        stored.bytes.take(slots, 0, batch.bytes, "clip")
        batch.last_slots = slots
        if n_step > 1:
            batch.last_slots = _fold(stored.reward, stored.discount, self.following, slots, n_step,
                                     batch.reward, batch.discount)  # fmt: skip
            _copy_outcomes(stored.bytes, batch.last_slots, self._outcome_offset, batch.bytes)
        return batch


@kernel
def _copy(source: Array, destination: Array) -> None:
    # A plain loop becomes a memcpy; slice assignment is slower both to compile and to run.
    for index in range(len(source)):
        destination[index] = source[index]


@kernel
def _write(
    ring: Array,
    following: Array,
    open_steps: Array,
    added: int,
    block: Array,
    env_index: Array,
    ended: Array,
) -> None:
    for row in range(len(block)):
        step, before = added + row, open_steps[env_index[row]]
        _copy(block[row], ring[step % len(ring)])
        following[step % len(ring)] = 0
        if before != NONE and step - before < len(ring):
            following[before % len(ring)] = step - before
        open_steps[env_index[row]] = NONE if ended[row] else step


@kernel
def _fold(
    rewards: Array,
    discounts: Array,
    following: Array,
    slots: Array,
    n_step: int,
    returns: Array,
    return_discounts: Array,
) -> Array:
    """Extends each one-step return to n steps, or as far as its episode has gone.

    Returns the slot of each one's last step.
    """
    last = np.empty_like(slots)
    for row in range(len(slots)):
        slot = slots[row]
        for _ in range(n_step - 1):
            if not following[slot]:
                break
            slot = (slot + following[slot]) % len(rewards)
            returns[row] += return_discounts[row] * rewards[slot]
            return_discounts[row] *= discounts[slot]
        last[row] = slot
    return last


@kernel
def _copy_outcomes(ring: Array, slots: Array, offset: int, batch: Array) -> None:
    for row in range(len(slots)):
        _copy(ring[slots[row], offset:], batch[row, offset:])
