"""The range of each input and of the rewards, over a run."""

import numpy as np

from valueq.compiled import Array
from valueq.spaces import Spaces
from valueq.spaces.masks import MASK_KEY
from valueq.transitions import TERMINATED, Transitions

# With more columns than this, one is followed only until it has varied.
FOLLOWED_COLUMNS = 2


class Ranges:
    """`low` and `high` have an entry for each column of the newest observation."""

    STATE = ("low", "high", "rewards", "steps", "terminations", "is_masked")

    def __init__(self, spaces: Spaces) -> None:
        self.single, self.observations = spaces.single, spaces.observations
        width, length = self.observations.repeats
        self.columns = np.arange(width) + width * (length - 1)
        self.low, self.high = np.full(width, np.inf), np.full(width, -np.inf)
        self.rewards = np.array([np.inf, -np.inf])  # The lowest and the highest.
        self.steps = self.terminations = 0
        self.is_masked = False

    def watch(self, block: Transitions) -> None:
        is_open = (self.low >= self.high) | (len(self.low) <= FOLLOWED_COLUMNS)
        for obs in (block.obs, block.next_obs) if is_open.any() else ():
            seen = self.observations.columns(obs).T[self.columns[is_open]]
            self.low[is_open] = np.minimum(self.low[is_open], seen.min(axis=1))
            self.high[is_open] = np.maximum(self.high[is_open], seen.max(axis=1))
        lowest, highest = self.rewards
        self.rewards[:] = block.reward.min(initial=lowest), block.reward.max(initial=highest)
        self.steps += len(block)
        self.terminations += int(np.count_nonzero(block.ended == TERMINATED))
        self.is_masked = self.is_masked or not block.next_legal.all()

    def constant(self) -> Array:
        """Returns the columns that never changed. An action that is always legal is no fault."""
        is_constant = self.low == self.high
        for field in self.single.vectors:
            is_constant[field.place] &= field.path[:1] != (MASK_KEY,)
        return np.flatnonzero(is_constant)
