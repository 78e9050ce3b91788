"""Storage for histories, which holds each observation once, however many histories it is in."""

import numpy as np

from valueq.compiled import Array, kernel_in_place
from valueq.replay.ring import NONE, LeanRing
from valueq.spaces import Spaces
from valueq.spaces.history import put_frame, take_newest
from valueq.transitions import Transitions


class HistoryRing(LeanRing):
    """Each step keeps the frame that it added to the history, and a link to the frame before.

    `before[at]` is the place in `frames` of the step before or, for an episode's first step,
    -1 minus the place in `firsts` of the episode's first frame.
    """

    STATE = (*LeanRing.STATE, "frames", "before", "chain", "firsts")
    GROWING = (*LeanRing.GROWING, "frames", "before")

    def __init__(self, spaces: Spaces, capacity: int, copies: int = 1) -> None:
        assert spaces.history
        self.history = history = spaces.history
        frame = np.zeros(history.frame_width, spaces.observations.dtype)
        super().__init__(spaces, capacity, copies, frame.nbytes + 8)
        span = capacity + history.length * copies  # The oldest steps look back past the ring's end.
        self.frames = np.zeros((span, len(frame)), frame.dtype)
        self.before = np.zeros(span, np.int64)
        self.chain = np.full(copies, NONE)  # Each copy's newest frame, if its episode goes on.
        self.firsts = FirstFrames(self.frames)

    def cut_episodes(self) -> None:
        super().cut_episodes()
        self.chain.fill(NONE)

    def _add_observations(self, block: Transitions) -> None:
        firsts = self.firsts
        _store(self.history.runs, self.frames, self.before, firsts.frames, firsts.free,
               firsts.counts, self.chain, self.added, block.obs, block.next_obs, block.env_index,
               block.ended)  # fmt: skip

    def _read_observations(self, slots: Array, batch: Transitions) -> None:
        stores = self.history.runs, self.frames, self.before, self.firsts.frames
        sizes = self.history.length, self.added, self.capacity
        _rebuild(*stores, *sizes, slots, False, batch.obs)
        _rebuild(*stores, *sizes, batch.last_slots, True, batch.next_obs)


_USED, _FREE = range(2)


class FirstFrames:
    """The first frame of each stored episode. Places are used again as episodes leave the ring,
    so only as much of the array is ever touched as the ring has episodes."""

    STATE = ("counts", "frames", "free")
    GROWING = ("frames", "free")

    def __init__(self, like: Array) -> None:
        self.frames = np.zeros(like.shape, like.dtype)
        self.free = np.zeros(len(like), np.int64)  # A stack of the places to use again.
        self.counts = np.zeros(2, np.int64)

    @property
    def added(self) -> int:
        return int(self.counts[_USED])


@kernel_in_place
def _store(
    runs: Array,
    frames: Array,
    before: Array,
    firsts: Array,
    free: Array,
    counts: Array,
    chain: Array,
    added: int,
    obs: Array,
    next_obs: Array,
    env_index: Array,
    ended: Array,
) -> None:
    for row in range(len(obs)):
        at, env = (added + row) % len(frames), env_index[row]
        if before[at] < 0:  # The step that this replaces began an episode.
            free[counts[_FREE]] = -1 - before[at]
            counts[_FREE] += 1
        before[at] = chain[env]
        if chain[env] == NONE:
            if counts[_FREE]:
                counts[_FREE] -= 1
                first = free[counts[_FREE]]
            else:
                first = counts[_USED]
                counts[_USED] += 1
            take_newest(runs, obs[row], firsts[first])
            before[at] = -1 - first
        take_newest(runs, next_obs[row], frames[at])
        chain[env] = NONE if ended[row] else at


@kernel_in_place
def _rebuild(
    runs: Array,
    frames: Array,
    before: Array,
    firsts: Array,
    length: int,
    added: int,
    capacity: int,
    slots: Array,
    after: bool,
    rows: Array,
) -> None:
    """Writes the history from before, or after, the step in each slot."""
    for row in range(len(slots)):
        at = (added - 1 - (added - 1 - slots[row]) % capacity) % len(frames)
        at = at if after else before[at]
        for age in range(length):
            put_frame(runs, frames[at] if at >= 0 else firsts[-1 - at], rows[row], age)
            at = before[at] if at >= 0 else at
