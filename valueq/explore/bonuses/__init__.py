"""The `bonus` group: intrinsic rewards for what is new."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from valueq.clock import Clock, Ramp
from valueq.compiled import Array
from valueq.settings import Positive, PositiveShare
from valueq.spaces import Spaces
from valueq.transitions import Transitions


@dataclass
class Novelty(ABC):
    """bonus = scale * novelty, where the scale falls to 0 over the first `fraction` of the run.

    The rest of the run takes the bonus out of Q, so the final policy is for the real reward.
    It learns from what is observed, and is computed when replayed.
    """

    spaces: Spaces
    clock: Clock
    scale: Positive
    fraction: PositiveShare

    STATE: ClassVar[tuple[str, ...]] = ("weight", "paid", "payments")

    def __post_init__(self) -> None:
        self.weight = Ramp(self.clock, self.scale, 0.0, self.fraction)
        self.paid, self.payments = 0.0, 0

    @abstractmethod
    def learn(self, block: Transitions) -> None: ...

    @abstractmethod
    def novelty(self, batch: Transitions) -> Array: ...

    def observe(self, block: Transitions) -> None:
        if self.weight.now():
            self.learn(block)

    def rewards(self, batch: Transitions) -> Array:
        """What to add to each one-step transition's reward, as things stand now."""
        weight = self.weight.now()
        rewards = weight * self.novelty(batch) if weight else np.zeros(len(batch))
        self.paid += float(rewards.sum())
        self.payments += len(rewards)
        return rewards

    def report(self) -> dict[str, float]:
        report = {"explore/bonus": self.paid / self.payments} if self.payments else {}
        self.paid, self.payments = 0.0, 0
        return report
