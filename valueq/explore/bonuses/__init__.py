"""The `bonus` group: intrinsic rewards for what is new."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, Literal

import numpy as np

from valueq.clock import Clock, LinearSchedule
from valueq.compiled import Array
from valueq.rewards import RewardSizes
from valueq.settings import Positive, PositiveShare
from valueq.spaces import Spaces
from valueq.transitions import Transitions

# `scale=auto` is this share of the reward that is worth exploring for.
AUTOMATIC_SCALE = 0.5


@dataclass
class Novelty(ABC):
    """Pays scale * novelty, where the scale falls to 0 over the first `fraction` of the run.

    The rest of the run takes the bonus out of Q, so the final policy is for the real reward.
    It learns from what is observed, and is computed when replayed.
    """

    spaces: Spaces
    clock: Clock
    scale: Positive | Literal["auto"]
    fraction: PositiveShare
    reward_sizes: RewardSizes = field(kw_only=True)

    STATE: ClassVar[tuple[str, ...]] = ("weight", "paid", "payments")
    share_of_prize = 1.0  # A bonus that does not fade by itself takes less.

    def __post_init__(self) -> None:
        start = AUTOMATIC_SCALE if isinstance(self.scale, str) else self.scale
        self.weight = LinearSchedule(self.clock, start, 0.0, self.fraction)
        self.paid, self.payments = 0.0, 0

    @abstractmethod
    def learn(self, block: Transitions) -> None:
        """Takes note of transitions that have just happened."""

    @abstractmethod
    def novelty(self, batch: Transitions) -> Array:
        """Returns how new each transition is: about 1 at first, and less as it becomes known."""

    def size(self) -> float:
        """Returns the bonus's size in the rewards' unit, or 0 until a reward shows that unit."""
        if not isinstance(self.scale, str):
            return self.scale
        return self.share_of_prize * self.reward_sizes.prize if self.reward_sizes.records else 0.0

    def observe(self, block: Transitions) -> None:
        if self.weight.now():
            self.learn(block)

    def rewards(self, batch: Transitions) -> Array:
        """Returns what to add to each one-step transition's reward, as things stand now."""
        weight = self.weight.now() * ((self.size() or 1) if self.scale == "auto" else 1)
        rewards = weight * self.novelty(batch) if weight else np.zeros(len(batch))
        self.paid += float(np.abs(rewards).sum())
        self.payments += len(rewards)
        return rewards

    def report(self) -> dict[str, float]:
        report = {"explore/bonus": self.paid / self.payments} if self.payments else {}
        self.paid, self.payments = 0.0, 0
        return report
