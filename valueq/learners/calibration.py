"""Keeping a learner's networks and loss fitted to the units of the observations and rewards."""

from dataclasses import dataclass

from valueq.clock import Clock
from valueq.explore.bonuses import Novelty
from valueq.learners.batches import Model
from valueq.learners.losses import Loss
from valueq.qfunctions import Trainable
from valueq.rewards import RewardSizes
from valueq.transitions import Transitions


@dataclass
class Calibration:
    """A learner calls `fit` once the clock has reached `next_step`, which doubles each time, and
    as soon as the rewards have set more `records` than it has seen."""

    clock: Clock
    reward_sizes: RewardSizes
    loss: Loss
    nets: list[Trainable]
    bonus: Novelty | None = None
    model: Model | None = None
    next_step: int = 0
    records: int = 0

    STATE = ("next_step", "records")

    def fit(self, experience: Transitions) -> None:
        least_reward = self.bonus.size() if self.bonus else 0.0
        for net in self.nets:
            net.calibrate(experience, least_reward)
        trained = self.nets if self.next_step else []
        self.loss.calibrate(self.reward_sizes, least_reward, trained, experience.obs)
        if self.model:
            self.model.calibrate(experience)
        if self.clock.step >= self.next_step:
            self.next_step = 2 * self.clock.step
        self.records = self.reward_sizes.records.item()
