"""What every learner that takes gradient steps shares."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from valueq.bellman.distributions import Fit
from valueq.clock import Clock
from valueq.compiled import Array
from valueq.errors import RunError
from valueq.explore.bonuses import Novelty
from valueq.explore.dithering import Dithering
from valueq.learners import Learner, Report
from valueq.learners.losses import Loss
from valueq.learners.tally import Tally
from valueq.settings import Positive
from valueq.spaces import Spaces
from valueq.transitions import Transitions
from valueq.values import Approximator, QFunction, Trainable


@dataclass(kw_only=True)
class Descent(Learner):
    spaces: Spaces
    clock: Clock
    rng: np.random.Generator
    net: Approximator
    loss: Loss
    explore: Dithering
    bonus: Novelty | None = None
    lr: Positive
    lr_schedule: Literal["constant", "linear"]
    max_grad_norm: Positive | None

    STATE: ClassVar[tuple[str, ...]] = (
        "nets",
        "loss",
        "explore",
        "bonus",
        "tally",
        "rng",
        "updates",
        "next_calibration",
    )

    def __post_init__(self) -> None:
        self.online = self.build_online()
        self.nets: list[Trainable] = [self.online]  # All that are calibrated and checkpointed.
        self.tally = Tally()
        self.next_calibration = 0

    def build_online(self) -> Trainable:
        return self.net.build(self.loss.readout)

    def share_done(self) -> float:
        return self.clock.step / self.clock.steps

    def act(self, obs: Array, legal: Array) -> Array:
        # Equal values make every rule uniform, which is what the warm-up should be.
        q = self.acting_values(obs) if self.updates else np.zeros(legal.shape, np.float32)
        return self.explore.choose(q, legal)

    def acting_values(self, obs: Array) -> Array:
        return self.online.values(obs)

    def descend(self, q: Trainable, fit: Fit) -> None:
        loss, gradient, values, errors, _ = fit
        if not math.isfinite(loss):
            raise RunError(f"the loss is {loss} on update {self.updates + 1}: learning diverged")
        q.absorb(
            gradient.reshape(len(gradient), -1), self.present_lr(), self.max_grad_norm or math.inf
        )
        self.tally.add(loss, values, errors)

    def calibrate(self, experience: Transitions) -> None:
        """Before the first update, and then each time that the run has doubled in length."""
        self.loss.calibrate(experience)
        for net in self.nets:
            net.calibrate(experience, self.least_reward())
        self.next_calibration = 2 * self.clock.step

    def least_reward(self) -> float:
        """The size of the rewards to expect even before any has been seen."""
        return self.bonus.scale if self.bonus else 0.0

    def present_lr(self) -> float:
        return self.lr if self.lr_schedule == "constant" else self.lr * (1 - self.share_done())

    def estimate(self) -> QFunction:
        return self.online.noiseless()

    def report(self) -> Report:
        bonus = self.bonus.report() if self.bonus else {}
        return {
            **self.tally.report(),
            **self.explore.report(),
            **bonus,
            "train/lr": self.present_lr(),
        }

    def conclusion(self) -> dict[str, Any]:
        return self.loss.conclusion()
