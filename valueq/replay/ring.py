"""Storage for the newest transitions, which reads them back as n-step transitions."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from valueq.compiled import Array, kernel, kernel_in_place
from valueq.machine import require_memory
from valueq.spaces import Spaces
from valueq.transitions import Transitions, record_type

NONE = -1
CALIBRATION_SAMPLES, SAMPLE_BYTES = 1000, 2**26


class Ring:
    """Holds single steps in the order they happened, and overwrites the oldest when full.

    `following[slot]` is how many slots later its episode's next step lies, or 0 if there is none
    yet. That holds however the parallel copies take turns.
    """

    STATE: ClassVar[tuple[str, ...]] = ("added", "records", "following", "open_steps")
    GROWING: ClassVar[tuple[str, ...]] = ("records", "following")

    def __init__(
        self, spaces: Spaces, capacity: int, copies: int = 1, bytes_apart: int = 0
    ) -> None:
        """A subclass that keeps the observations itself gives their `bytes_apart` for each step."""
        self.spaces = spaces
        self.capacity = capacity
        self.added = 0
        record = record_type(spaces, with_observations=not bytes_apart)
        require_memory("buffer.capacity", capacity, record.itemsize + 4 + bytes_apart)
        self.records = np.zeros(capacity, record)
        self.stored = Transitions(self.records)
        self.following = np.zeros(capacity, np.int32)
        self.open_steps = np.full(copies, NONE)  # Each copy's newest step, if its episode goes on.
        assert record.fields is not None
        self._outcome_offset = record.fields["next_obs"][1]

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def keep_frames_on(self, device: object) -> None:
        """Does nothing, since small observations cost less to send than to gather on a device."""

    def filled(self) -> Transitions:
        """Returns the stored transitions, by slot."""
        return self.stored[: len(self)]

    def newest(self, steps: int, rows: int) -> Transitions:
        """Returns an even sample of the last `steps` that were added, of at most `rows`."""
        steps = min(steps, len(self))
        rows = min(rows, math.ceil(SAMPLE_BYTES / record_type(self.spaces).itemsize))
        numbers = np.arange(self.added - steps, self.added, math.ceil(steps / rows))
        return self.batch(numbers % self.capacity)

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


class LeanRing(Ring, ABC):
    """A ring whose records hold no observations. A subclass keeps those in less memory."""

    def __init__(self, spaces: Spaces, capacity: int, copies: int, bytes_apart: int) -> None:
        super().__init__(spaces, capacity, copies, bytes_apart)
        whole, lean = record_type(spaces), self.records.dtype
        assert whole.fields and lean.fields
        # The sizes in bytes of the fields before the observations and after, and their gap.
        self._layout = lean.fields["obs"][1], spaces.actions.count + 1
        self._gap = whole.fields["next_legal"][1] - lean.fields["next_legal"][1]
        self._lean: dict[int, Transitions] = {}

    @abstractmethod
    def _add_observations(self, block: Transitions) -> None:
        """Keeps those of a block whose first step is number `added`."""

    @abstractmethod
    def _read_observations(self, slots: Array, batch: Transitions) -> None:
        """Gives the batch those from before `slots`, and from after its `last_slots`."""

    def filled(self) -> Transitions:
        """Returns an even sample that has the largest reward: all would not fit in memory."""
        slots = np.arange(0, len(self), math.ceil(len(self) / CALIBRATION_SAMPLES))
        slots[0] = np.abs(self.stored.reward[: len(self)]).argmax()
        return self.batch(slots)

    def add(self, block: Transitions) -> None:
        self._add_observations(block)
        lean = self._lean_block(len(block))
        _copy_around(block.bytes, lean.bytes, *self._layout, self._gap, 0)
        super().add(lean)

    def read(self, slots: Array, n_step: int, batch: Transitions) -> Transitions:
        lean = super().read(slots, n_step, self._lean_block(len(slots)))
        _copy_around(lean.bytes, batch.bytes, *self._layout, 0, self._gap)
        batch.last_slots = lean.last_slots
        self._read_observations(slots, batch)
        return batch

    def _lean_block(self, count: int) -> Transitions:
        if count not in self._lean:
            self._lean[count] = Transitions(np.zeros(count, self.records.dtype))
        return self._lean[count]


@kernel_in_place
def _copy_around(
    source: Array, destination: Array, head: int, tail: int, source_gap: int, destination_gap: int
) -> None:
    """Copies each record's first `head` bytes, and the `tail` bytes that follow its gap."""
    for row in range(len(source)):
        _copy(source[row, :head], destination[row])
        after = source[row, head + source_gap :]
        _copy(after[:tail], destination[row, head + destination_gap :])


@kernel_in_place
def _copy(source: Array, destination: Array) -> None:
    # A plain loop becomes a memcpy; slice assignment is slower both to compile and to run.
    for index in range(len(source)):
        destination[index] = source[index]


@kernel_in_place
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


@kernel_in_place
def _copy_outcomes(ring: Array, slots: Array, offset: int, batch: Array) -> None:
    for row in range(len(slots)):
        _copy(ring[slots[row], offset:], batch[row, offset:])
