"""Reward centring (Naik et al. 2024): learning Q less a constant, in a task that never ends."""

import copy
from dataclasses import dataclass
from typing import Any

from valueq.clock import Clock
from valueq.compiled import Array, kernel_in_place
from valueq.qfunctions.blend import Blend
from valueq.transitions import Transitions

# After this share of a run, there is too little time left to learn a new constant's worth.
SETTLED = 0.25


@dataclass
class Centre:
    """`offset` is what the mean reward would add up to, for ever. The networks learn Q - offset.

    Without it, a large constant in every value hides the small gaps between actions. Where episodes
    terminate, values have no such constant. Where all rewards are equal, an offset would only take
    away the optimism of starting from 0.
    """

    clock: Clock
    is_on: bool
    offset: float = 0.0

    STATE = ("offset", "is_on")

    def observe(self, block: Transitions) -> None:
        """Stops following the rewards at the first termination. Call it only while `is_on`."""
        if not block.discount.all():
            self.is_on = False
            if self.clock.step <= SETTLED * self.clock.steps:
                self.offset = 0.0

    def fit(self, experience: Transitions) -> Transitions:
        """Follows the rewards, and returns the experience with centred ones."""
        reward, lost = experience.reward, 1 - experience.discount
        if self.is_on and lost.any() and reward.min() < reward.max():
            self.offset = float(reward.sum() / lost.sum())
        centred = copy.copy(experience)
        centred.obs, centred.reward = experience.obs, reward.copy()
        self.subtract(centred.reward, centred.discount)
        return centred

    def subtract(self, rewards: Array, discounts: Array) -> None:
        """Changes rewards, in place, into those whose values are Q - offset."""
        if self.offset:
            _subtract(rewards, discounts, self.offset)

    def restored(self, q: Any) -> Any:
        """Returns the Q-function with the offset added back."""
        return Blend([(1.0, q)], self.offset) if self.offset else q


@kernel_in_place
def _subtract(rewards: Array, discounts: Array, offset: float) -> None:
    for row in range(len(rewards)):
        rewards[row] -= (1 - discounts[row]) * offset
