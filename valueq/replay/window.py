"""The last few steps of each environment, for methods that learn from every step once."""

import numpy as np

from valueq.bellman.targets import NO_ACTION
from valueq.compiled import Array, kernel_in_place
from valueq.replay.ring import Ring
from valueq.spaces import Spaces
from valueq.transitions import Transitions

# The columns of `waiting`: how many steps of an environment wait, and the slot of the first.
_COUNT, _OLDEST = range(2)


class Window:
    """Holds each step back until its `n_step` return is known and, if asked, the action after."""

    STATE = ("ring", "waiting")

    def __init__(self, spaces: Spaces, copies: int, n_step: int, waits_for_action: bool) -> None:
        self.n_step = n_step
        self.delay = n_step - 1 + waits_for_action
        # Environments may skip turns, hence the 2.
        self.ring = Ring(spaces, 2 * (n_step + 1) * copies, copies)
        self.waiting = np.zeros((copies, 2), np.int64)
        self._slots, self._next_actions = np.zeros((2, self.ring.capacity), np.int64)
        self._batches: dict[int, Transitions] = {}

    def push(self, block: Transitions) -> Transitions | None:
        """Takes one step of each environment, and returns the transitions that are now whole.

        Their `next_action` is NO_ACTION where none has been played.
        """
        ring, first = self.ring, self.ring.added
        ring.add(block)
        count = _release(self.waiting, ring.following, first, self.delay, self.n_step, block.action,
                         block.env_index, block.ended, self._slots, self._next_actions)  # fmt: skip
        if not count:
            return None
        if (batch := self._batches.get(count)) is None:
            batch = self._batches[count] = Transitions.zeros(count, ring.spaces)
        batch.next_action = self._next_actions[:count]
        return ring.read(self._slots[:count], self.n_step, batch)

    def rescale(self, factor: float) -> None:
        """Multiplies the rewards of the steps that it holds."""
        self.ring.stored.reward[:] *= factor

    def cut_episodes(self) -> None:
        self.ring.cut_episodes()
        self.waiting.fill(0)


@kernel_in_place
def _release(
    waiting: Array, following: Array, first: int, delay: int, n_step: int, actions: Array,
    env_index: Array, ended: Array, slots: Array, next_actions: Array,
) -> int:  # fmt: skip
    """Takes a block whose first step is number `first`. Writes the slots of the steps that need
    wait no longer, and returns how many there are."""
    if len(actions) > len(waiting):
        raise ValueError("a window takes one step of each environment at a time")
    count = 0
    for row in range(len(actions)):
        own = waiting[env_index[row]]
        if not own[_COUNT]:
            own[_OLDEST] = (first + row) % len(following)
        own[_COUNT] += 1
        while own[_COUNT] > (0 if ended[row] else delay):
            slots[count] = own[_OLDEST]
            next_actions[count] = actions[row] if own[_COUNT] > n_step else NO_ACTION
            own[_OLDEST] = (own[_OLDEST] + following[own[_OLDEST]]) % len(following)
            own[_COUNT] -= 1
            count += 1
    return count
