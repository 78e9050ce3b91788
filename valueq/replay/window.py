"""The last few steps of each environment, for methods that learn from every step once."""

from collections import deque

import numpy as np

from valueq.bellman.targets import NO_ACTION
from valueq.replay.ring import Ring
from valueq.spaces import Spaces
from valueq.transitions import Transitions


class Window:
    """Holds each step back until its `n_step` return is known and, if asked, the action after."""

    STATE = ("ring", "waiting")

    def __init__(self, spaces: Spaces, copies: int, n_step: int, waits_for_action: bool) -> None:
        self.n_step = n_step
        self.delay = n_step - 1 + waits_for_action
        # Environments may skip turns, hence the 2.
        self.ring = Ring(spaces, 2 * (n_step + 1) * copies, copies)
        self.waiting: list[deque[int]] = [deque() for _ in range(copies)]
        self._batches: dict[int, Transitions] = {}

    def push(self, block: Transitions) -> Transitions | None:
        """Takes one step of each environment, and returns the transitions that are now whole.

        Their `next_action` is NO_ACTION where none has been played.
        """
        ring, ready = self.ring, []
        steps = zip(block.env_index.tolist(), block.ended.tolist(), strict=True)
        first = ring.added
        ring.add(block)
        for step, (env_index, ended) in enumerate(steps, first):
            waiting = self.waiting[env_index]
            waiting.append(step % ring.capacity)
            while waiting and (ended or len(waiting) > self.delay):
                ready.append(waiting.popleft())
        return self._read(ready) if ready else None

    def rescale(self, factor: float) -> None:
        """Multiplies the rewards of the steps that it holds."""
        self.ring.stored.reward[:] *= factor

    def cut_episodes(self) -> None:
        self.ring.cut_episodes()
        for waiting in self.waiting:
            waiting.clear()

    def _read(self, slots: list[int]) -> Transitions:
        ring = self.ring
        if (batch := self._batches.get(len(slots))) is None:
            batch = self._batches[len(slots)] = Transitions.zeros(len(slots), ring.spaces)
            batch.next_action = np.empty(len(slots), np.int64)
        ring.read(np.array(slots), self.n_step, batch)
        for row, last in enumerate(batch.last_slots.tolist()):
            gap = ring.following.item(last)
            batch.next_action[row] = (
                ring.stored.action[(last + gap) % ring.capacity] if gap else NO_ACTION
            )
        return batch
