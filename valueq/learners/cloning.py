"""Behaviour cloning: learning the chance that the logged rule gives each action."""

import math
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from valueq.bellman.losses import cross_entropy
from valueq.bellman.softmax import softmax
from valueq.clock import Clock
from valueq.compiled import Array
from valueq.learners import Learner, Report
from valueq.logs.log import Log
from valueq.machine import Compute
from valueq.nets.neural import Neural
from valueq.qfunctions import Approximator, QFunction, in_batches
from valueq.settings import Positive, Size
from valueq.transitions import Transitions

VALIDATION, MOST_CHECKED_ROWS, UPDATES_BETWEEN_CHECKS = 0.15, 10_000, 100
# For a clone that another method consults.
UPDATES, LR, BATCH_SIZE = 4000, 5e-3, 256


@dataclass
class Cloning(Learner):
    """The outputs are logits. It keeps the weights that did best on episodes that it sets aside."""

    log: Log
    clock: Clock
    rng: np.random.Generator
    net: Approximator
    lr: Positive
    batch_size: Size

    STATE = ("online", "best", "least_loss", "rng", "updates", "report_now")
    REPLAYS = True

    def __post_init__(self) -> None:
        self.training = self.log.share(VALIDATION, 1)
        self.validation = self.log.share(0, VALIDATION).first(MOST_CHECKED_ROWS)
        self.online = self.net.build().noiseless()
        rows: Any = _Unpaid(self.log.obs)
        self.online.calibrate(rows)
        self.best, self.least_loss = self.online.copy(), math.inf
        self.report_now: Report = {}

    def steps_wanted(self) -> int:
        return UPDATES_BETWEEN_CHECKS

    def learn(self, block: Transitions | None) -> None:
        log, validation, online = self.training, self.validation, self.online
        while self.updates < self.clock.step:
            rows = self.rng.integers(len(log), size=self.batch_size)
            loss, gradient = cross_entropy(online.forward(log.obs[rows]), log.action[rows])
            online.backward(gradient)
            online.apply_gradient(self.lr * (1 - self.updates / self.clock.steps))
            self.updates += 1
        self.report_now = {"train/loss": loss}
        if validation:
            loss, _ = cross_entropy(in_batches(online, validation.obs), validation.action)
            self.report_now["offline/validation_loss"] = loss
        if not validation or loss < self.least_loss:
            self.best.move_towards(online, 1.0)
            self.least_loss = loss

    def estimate(self) -> QFunction:
        return self.best

    def report(self) -> Report:
        return self.report_now


class Clone(Cloning):
    """The logged rule, as a small network that `fit` trains in one go."""

    def __init__(self, log: Log, rng: np.random.Generator) -> None:
        net = small_network(log.spaces, rng)
        super().__init__(log, Clock(UPDATES), rng, net, LR, BATCH_SIZE)

    def fit(self) -> Clone:
        while self.updates < UPDATES:
            self.clock.step = self.updates + UPDATES_BETWEEN_CHECKS
            self.learn(None)
        return self

    def chances(self, obs: Array, legal: Array) -> Array:
        chances = softmax(in_batches(self.best, obs)) * legal
        return chances / chances.sum(axis=1, keepdims=True)


def small_network(spaces: Any, rng: np.random.Generator, **settings: Any) -> Neural:
    return Neural(spaces, rng, Compute(), [64, 64], layer_norm=True, **settings)


class _Unpaid(SimpleNamespace):
    """Observations to fit a network's input scales to. Logits have no unit of reward."""

    def __init__(self, obs: Array) -> None:
        super().__init__(obs=obs, reward=np.ones(1))

    def __len__(self) -> int:
        return len(self.obs)
