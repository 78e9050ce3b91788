"""The recommended learner for a log, which chooses how far to trust it by cross-validation."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from valueq.compiled import Array
from valueq.errors import UsageError
from valueq.learners.constrained import ConstrainedQ
from valueq.learners.dqn import GradientQ, Networks
from valueq.logs.values import LSTD, Value, principal_features
from valueq.nets.engines.base import Engine
from valueq.qfunctions import QFunction, in_batches
from valueq.qfunctions.blend import Blend
from valueq.qfunctions.cautious import penalty
from valueq.replay.uniform import FoldReplay
from valueq.settings import NonNegative, Share
from valueq.transitions import Transitions

# An action that the rule takes at least this share as often as its favourite counts as its habit.
HABITUAL = 0.5
MOST_VALIDATED_ROWS = 100_000


@dataclass(kw_only=True, slots=True)
class OfflineQ(ConstrainedQ):
    """Q is the mean of several networks, each of which never sees one fold of the episodes.

    The policy pays for each action that is not the logged rule's habit, and more the rarer it is.
    At the end, each of the `cautions` is tried as that price, on the unseen folds. A caution is
    measured in typical TD errors, and "surely" means by `doubt` standard errors.
    """

    gamma: Share
    cautions: list[NonNegative]
    doubt: NonNegative
    price: float = field(default=0.0, init=False)
    trials: list[dict[str, float]] = field(default_factory=list, init=False)

    STATE = (*ConstrainedQ.STATE, "price", "trials")

    def build_networks(self) -> tuple[list[Networks], QFunction]:
        if not isinstance(self.buffer, FoldReplay) or not self.cautions:
            raise UsageError("algo=offline needs buffer=folds, and at least one of algo.cautions.")
        networks = [GradientQ.build_networks(self)[0][0] for _ in range(self.buffer.count)]
        if not isinstance(networks[0].online, Engine):
            raise UsageError("algo=offline needs net=standard, with no noise. Or use algo=lsvi.")
        return networks, networks[0].online

    def without_noise(self) -> QFunction:
        return Blend([(1 / len(self.networks), each.online) for each in self.networks])

    def learn(self, block: Transitions) -> None:
        ConstrainedQ.learn(self, block)
        if self.clock.step >= self.clock.steps:
            self.choose_caution()

    def penalties(self) -> list[tuple[float, float]]:
        return [*ConstrainedQ.penalties(self), (HABITUAL, self.price)]

    def choose_caution(self) -> None:
        validation, self.trials = _Validation(self), []
        for caution in sorted(self.cautions, reverse=True):
            self.price = caution * validation.noise
            self.trials.append({"caution": caution} | validation.trial(self.penalties()))
        self.price = self.chosen()["caution"] * validation.noise

    def chosen(self) -> dict[str, float]:
        """Returns the most cautious trial within an error of the best that surely beats the first.

        If the first surely loses, the logged rule gained by its randomness, and less will do.
        """
        first = self.trials[0]
        sure = [each for each in self.trials if self._least(each) > first["gain"]]
        if not sure:
            hopeful = (
                each for each in self.trials if each["gain"] + self.doubt * each["error"] >= 0
            )
            return next(hopeful, first)
        bar = max(each["gain"] - each["error"] for each in sure)
        return next(each for each in sure if each["gain"] >= bar)

    def _least(self, trial: dict[str, float]) -> float:
        return trial["gain"] - self.doubt * trial["error"]

    def conclusion(self) -> dict[str, Any]:
        return {"caution": self.chosen()["caution"], "cautions": self.trials}


class _Validation:
    """Values the policy twice on the log. By the networks that never saw each row, it is not
    flattered by their noise. But that mixes their policies, which can hide a trap of the mean's."""

    def __init__(self, learner: OfflineQ) -> None:
        nets: list[Any] = [each.online for each in learner.networks]
        log = replace(learner.log, fold=learner.log.folds(len(nets))).first(MOST_VALIDATED_ROWS)
        self.log, self.gamma, self.least = log, learner.gamma, learner.threshold
        by_net = np.array([in_batches(net, log.obs) for net in nets])
        self.unseen, self.mean = by_net[log.fold, np.arange(len(log))], by_net.mean(axis=0)
        self.logits = in_batches(learner.clone.best, log.obs)
        self.chances = learner.clone.chances(log.obs, log.legal)
        best = np.where(log.legal, self.unseen, -np.inf).max(axis=1)
        targets = log.reward[log.moves] + log.discounts(self.gamma) * best[log.successors]
        self.noise = float(np.std(targets - self.unseen[log.moves, log.action[log.moves]]))
        self.features = principal_features(nets[0].hidden(log.obs), best)
        logged = LSTD(log, self.features, np.ones(len(log)), self.gamma)
        self.logged, self.surprise = logged.value(), logged.surprise()

    def trial(self, penalties: list[tuple[float, float]]) -> dict[str, float]:
        lost = penalty(self.logits, penalties)
        gains = [self._value(q - lost) - self.logged for q in (self.unseen, self.mean)]
        return {
            "gain": min(each.mean for each in gains),
            "error": max(each.error for each in gains),
        }

    def _value(self, scores: Array) -> Value:
        log, chosen = self.log, self.log.best(scores)
        weight = (chosen == log.action) / self.chances[np.arange(len(log)), chosen].clip(self.least)
        return LSTD(log, self.features, weight, self.gamma).value(self.surprise)
