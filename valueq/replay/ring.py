"""Storage for the newest transitions, which reads them back as n-step transitions."""

import numpy as np

from valueq.compiled import Array, kernel
from valueq.memory import require_memory
from valueq.spaces import Spaces
from valueq.transitions import Transitions, record_type


class Ring:
    """Holds single steps in the order they happened, and overwrites the oldest when full."""

    def __init__(self, spaces: Spaces, capacity: int) -> None:
        record = record_type(spaces)
        require_memory("buffer.capacity", capacity, record.itemsize)
        self.capacity = capacity
        self.added = 0
        self.stored = Transitions.zeros(capacity, spaces)
        assert record.fields is not None
        self._outcome_offset = record.fields["next_obs"][1]

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def filled(self) -> Transitions:
        return self.stored[: len(self)]

    def add(self, block: Transitions) -> None:
        _write(self.stored.bytes, self.added, block.bytes)
        self.added += len(block.bytes)

    def read(self, slots: Array, n_step: int, batch: Transitions) -> None:
        """Fills `batch` with transitions that start at `slots` and span up to `n_step` steps."""
        stored = self.stored
        stored.bytes.take(slots, 0, batch.bytes, "clip")
        if n_step > 1:
            newest = (self.added - 1) % self.capacity
            last = _fold(stored.reward, stored.discount, stored.ended, newest, slots, n_step,
                         batch.reward, batch.discount)  # fmt: skip
            _copy_outcomes(stored.bytes, last, self._outcome_offset, batch.bytes)


@kernel
def _copy(source: Array, destination: Array) -> None:
    # A plain loop becomes a memcpy; slice assignment is slower both to compile and to run.
    for index in range(len(source)):
        destination[index] = source[index]


@kernel
def _write(ring: Array, added: int, block: Array) -> None:
    for row in range(len(block)):
        _copy(block[row], ring[(added + row) % len(ring)])


@kernel
def _fold(
    rewards: Array,
    discounts: Array,
    ended: Array,
    newest: int,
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
            if ended[slot] or slot == newest:
                break
            slot = (slot + 1) % len(rewards)
            returns[row] += return_discounts[row] * rewards[slot]
            return_discounts[row] *= discounts[slot]
        last[row] = slot
    return last


@kernel
def _copy_outcomes(ring: Array, slots: Array, offset: int, batch: Array) -> None:
    for row in range(len(slots)):
        _copy(ring[slots[row], offset:], batch[row, offset:])
