"""Q-learning by gradient steps on replayed batches: DQN and its family."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from valueq.clock import Clock
from valueq.compiled import Array
from valueq.errors import RunError
from valueq.explore import Explorer
from valueq.learners import Report
from valueq.learners.backups import Backup
from valueq.learners.cadence import Cadence
from valueq.learners.losses import Loss
from valueq.learners.tally import Tally
from valueq.learners.target_updates import TargetUpdate
from valueq.replay import Replay
from valueq.settings import Count, CountOrZero, Positive, Size
from valueq.spaces import Spaces
from valueq.transitions import Transitions
from valueq.values import Approximator, QFunction


@dataclass
class GradientQ:
    spaces: Spaces
    clock: Clock
    net: Approximator
    buffer: Replay
    backup: Backup
    loss: Loss
    target: TargetUpdate
    explore: Explorer
    lr: Positive
    lr_schedule: Literal["constant", "linear"]
    max_grad_norm: Positive | None
    batch_size: Size
    n_step: Size
    warmup: CountOrZero
    train_every: Count
    gradient_steps: Count

    def __post_init__(self) -> None:
        self.cadence = Cadence(self.clock, self.warmup, self.train_every, self.gradient_steps)
        self.online = self.net.build()
        self.frozen = self.online.copy()
        self.batch = Transitions.zeros(self.batch_size, self.spaces)
        self.tally = Tally()
        self.updates = 0
        self.next_calibration = 0

    def act(self, obs: Array, legal: Array) -> Array:
        # Equal values make every rule uniform, which is what the warm-up should be.
        q = self.online.values(obs) if self.updates else np.zeros(legal.shape, np.float32)
        return self.explore.choose(q, legal)

    def steps_wanted(self) -> int:
        return self.cadence.steps_to_next()

    def learn(self, block: Transitions) -> None:
        self.buffer.ring.add(block)
        for _ in range(self.cadence.due(self.clock.step) - self.updates):
            if self.clock.step >= self.next_calibration:
                self.calibrate()
            self.update()

    def update(self) -> None:
        batch = self.batch
        slots, weights = self.buffer.sample(self.batch_size)
        self.buffer.ring.read(slots, self.n_step, batch)
        targets = self.backup.targets(batch, self.online, self.frozen)
        outputs = self.online.forward(batch.obs)
        loss, gradient, values, errors = self.loss(outputs, batch.action, targets, weights)
        if not math.isfinite(loss):
            raise RunError(f"the loss is {loss} on update {self.updates + 1}: learning diverged")
        self.online.absorb(gradient, self.present_lr(), self.max_grad_norm or math.inf)
        self.updates += 1
        self.buffer.reprioritize(slots, errors)
        self.tally.add(loss, values, errors)
        if share := self.target.share(self.updates):
            self.frozen.move_towards(self.online, share)

    def calibrate(self) -> None:
        """Before the first update, and then each time that the run has doubled in length."""
        experience = self.buffer.ring.filled()
        self.online.calibrate(experience)
        self.frozen.calibrate(experience)
        self.next_calibration = 2 * self.clock.step

    def present_lr(self) -> float:
        if self.lr_schedule == "constant":
            return self.lr
        return self.lr * (1 - self.updates / self.cadence.total)

    def estimate(self) -> QFunction:
        return self.online

    def report(self) -> Report:
        return {**self.tally.report(), **self.explore.report(), "train/lr": self.present_lr()}
