"""The recommended learner for a log, which chooses how far to trust it by cross-validation."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from valueq.errors import UsageError
from valueq.learners.constrained import ConstrainedQ
from valueq.learners.dqn import GradientQ, Networks
from valueq.logs.values import Fit, Value, principal_features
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
            gain = validation.gain(self.penalties())
            self.trials.append({"caution": caution, "gain": gain.mean, "error": gain.error})
        self.price = self.chosen()["caution"] * validation.noise

    def chosen(self) -> dict[str, float]:
        """Returns the most cautious trial whose gain no other surely beats.

        One that surely loses is passed over, since the logged rule then gained by its randomness.
        """
        bar = max(each["gain"] - self.doubt * each["error"] for each in self.trials)
        good = [each for each in self.trials if each["gain"] >= bar]
        hopeful = [each for each in self.trials if each["gain"] + 2 * each["error"] >= 0]
        return next((each for each in good if each in hopeful), good[0])

    def conclusion(self) -> dict[str, Any]:
        return {"caution": self.chosen()["caution"], "cautions": self.trials}


class _Validation:
    """The log, with each row valued by the network that never saw it."""

    def __init__(self, learner: OfflineQ) -> None:
        nets: list[Any] = [each.online for each in learner.networks]
        # Each episode is named for its fold, which a sample of the episodes then keeps.
        log = replace(learner.log, name=learner.log.folds(len(nets))).first(MOST_VALIDATED_ROWS)
        self.log, self.gamma, self.least = log, learner.gamma, learner.threshold
        self.rows = np.arange(len(log))
        self.q = np.array([in_batches(net, log.obs) for net in nets])[log.name, self.rows]
        self.logits = in_batches(learner.clone.best, log.obs)
        self.chances = learner.clone.chances(log.obs, log.legal)
        best = np.where(log.legal, self.q, -np.inf).max(axis=1)
        targets = log.reward[log.moves] + log.discounts(self.gamma) * best[log.successors]
        self.noise = float(np.std(targets - self.q[log.moves, log.action[log.moves]]))
        self.features = principal_features(nets[0].hidden(log.obs), best)
        logged = Fit(log, self.features, np.ones(len(log)), self.gamma)
        self.logged, self.surprise = logged.value(), logged.surprise()

    def gain(self, penalties: list[tuple[float, float]]) -> Value:
        log, scores = self.log, self.q - penalty(self.logits, penalties)
        chosen = np.where(log.legal, scores, -np.inf).argmax(axis=1)
        weight = (chosen == log.action) / self.chances[self.rows, chosen].clip(self.least)
        return Fit(log, self.features, weight, self.gamma).value(self.surprise) - self.logged
