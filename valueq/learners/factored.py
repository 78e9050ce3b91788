"""Any loss and any exploration rule, applied to an action that has a head for each component."""

from typing import Any

import numpy as np

from valueq.bellman.distributions import Fit
from valueq.bellman.factored import best_choices, mean_of_chosen, share_among_chosen
from valueq.bellman.targets import NO_ACTION
from valueq.compiled import Array
from valueq.explore.dithering import Exploration
from valueq.learners.losses import Loss
from valueq.spaces import Actions


class FactoredLoss:
    """Averages the outputs that an action takes, and shows `loss` that mean as its only action."""

    def __init__(self, loss: Loss, actions: Actions) -> None:
        self.loss, self.heads = loss, actions.heads
        self.readout, self.calibrate = loss.readout, loss.calibrate
        self.conclusion = loss.conclusion

    def targets(
        self, reward: Array, discount: Array, picks: Array, outputs: Array, legal: Array
    ) -> Array:
        choices = best_choices(picks, legal, self.heads)
        is_open = (choices != NO_ACTION).all(axis=1, keepdims=True)
        means = mean_of_chosen(outputs, choices, self.heads)
        return self.loss.targets(reward, discount, means[:, :1], means, is_open)

    def __call__(self, outputs: Array, actions: Array, targets: Array, weights: Array) -> Fit:
        means, only = mean_of_chosen(outputs, actions, self.heads), np.zeros(len(actions), np.int32)
        loss, gradient, q, errors, priorities = self.loss(means, only, targets, weights)
        return loss, share_among_chosen(gradient, actions, self.heads), q, errors, priorities


class FactoredExploration:
    """Lets each component explore by itself: `rule` sees a row of values for each."""

    def __init__(self, rule: Exploration, actions: Actions) -> None:
        self.rule, self.report = rule, rule.report
        self._outputs, self._is_real = actions.padded_heads()

    def choose(self, q: Array, legal: Array) -> Array:
        return self.rule.choose(*self._by_head(q, legal)).reshape(len(q), -1)

    def probabilities(self, q: Array, legal: Array) -> Array:
        """Returns each output's weight in the expected Q: its chance, over the number of heads."""
        chances = self.rule.probabilities(*self._by_head(q, legal))
        return chances.reshape(len(q), *self._outputs.shape)[:, self._is_real] / len(self._outputs)

    def _by_head(self, q: Array, legal: Array) -> tuple[Any, Any]:
        heads, widest = self._outputs.shape
        values, allowed = q.take(self._outputs, 1), legal.take(self._outputs, 1)
        values /= heads  # So that a gap between two choices is their gap in the joint Q.
        allowed &= self._is_real
        return values.reshape(-1, widest), allowed.reshape(-1, widest)
