"""A policy's value on a log, with its error.

Fitted Q evaluation (Le et al. 2019) on fixed features has a closed form, which is LSTD. That gives
each episode's influence on the answer too, and so an interval without any resampling.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from valueq.compiled import Array
from valueq.logs.log import Log

RIDGE, LARGEST_LEVERAGE, ROWS_AT_ONCE = 1e-10, 0.8, 4096
# Importance weights say little at a step where they leave fewer episodes than this, in effect.
FEWEST_EFFECTIVE = 30
MOST_COMPONENTS = 64
# What a log leaves open can be far worse than the values within it suggest.
HEAVY_TAILS = 2.0


@dataclass
class Value:
    """An estimate. To first order its error is the sum of `influence`, which has an entry for each
    episode. `unseen` is further variance, and `slack` bounds what the log cannot tell at all."""

    mean: float
    influence: Array
    unseen: float = 0.0
    slack: float = 0.0

    def __sub__(self, other: Value) -> Value:
        return Value(
            self.mean - other.mean, self.influence - other.influence, self.unseen, self.slack
        )

    @property
    def error(self) -> float:
        return float(np.sqrt(np.square(self.influence).sum() + self.unseen))

    def interval(self) -> tuple[float, float]:
        """Returns the 95% interval. Where few episodes have most influence, it is wider."""
        from scipy.special import stdtrit

        squares = np.square(self.influence / (np.abs(self.influence).max() or 1))
        effective = squares.sum() ** 2 / (np.square(squares).sum() or 1)
        freedom = min(max(3 * effective, 5), max(len(squares) - 1, 1))
        half = float(stdtrit(freedom, 0.975)) * self.error + self.slack
        return self.mean - half, self.mean + half


class LSTD:
    """Solves V = r + gamma V' over the span of `features`, which has a row for each of the log's.

    Each transition counts by its `weight`. For a policy, that is 0 where it would act otherwise.
    """

    def __init__(self, log: Log, features: Any, weight: Array, gamma: float) -> None:
        self.log, self.gamma = log, gamma
        used = np.flatnonzero(weight[log.moves])
        self.rows, self.successors = log.moves[used], log.successors[used]
        self.discounts = log.discounts(gamma)[used]
        here = features[self.rows]
        weighted = here * weight[self.rows, None]
        change = here - features[self.successors] * self.discounts[:, None]
        self.starts = np.flatnonzero(log.step == 0)
        first, self.unsettled = features[self.starts].mean(axis=0), 0.0
        if isinstance(features, np.ndarray):
            prior = features[:, 1]  # The network's own values, which the fit corrects.
            surplus = log.reward[self.rows] - change[:, 1]
            inverse, self.unsettled = _shrunk(weighted, change, surplus, first, prior.std())
        else:
            prior, surplus = np.zeros(len(log)), log.reward[self.rows]
            weighted, change = weighted.tocsr(), change.tocsr()
            inverse = np.linalg.inv(weighted.T @ change + RIDGE * np.eye(len(first)))
        self.values = prior + features @ (inverse @ (weighted.T @ surplus))
        # How often the policy is expected to make each transition, discounted.
        self.visits = weighted @ (first @ inverse)
        leverage = np.zeros(len(used))
        for first in range(0, len(used), ROWS_AT_ONCE):
            some = slice(first, first + ROWS_AT_ONCE)
            leverage[some] = (weighted[some] * (change[some] @ inverse)).sum(axis=1)
        # As each error would be if its row had been left out of the fit.
        self.errors = self.td_errors(used) / (1 - leverage.clip(0, LARGEST_LEVERAGE))

    def td_errors(self, moves: Any = slice(None)) -> Array:
        log = self.log
        rows, later = log.moves[moves], self.values[log.successors[moves]]
        return log.reward[rows] + log.discounts(self.gamma)[moves] * later - self.values[rows]

    def surprise(self) -> float:
        return float(np.abs(self.errors).max(initial=0))

    def value(self, surprise: float = 0.0) -> Value:
        """Returns the mean over first states. `surprise` is the size of a large TD error."""
        return self._value(self.rows, self.visits, self.errors, surprise, 0.0)

    def effective_rows(self) -> float:
        return float(self.visits.sum() ** 2 / np.square(self.visits).sum())

    def visits_to(self, flags: Array) -> float:
        """Returns the discounted number of the policy's decisions at the rows that are flagged."""
        later = (self.visits * self.discounts) @ flags[self.successors]
        return max(float(flags[self.starts].mean() + later), 0.0)

    def doubly_robust(self, ratio: Array, surprise: float) -> tuple[Value, float, bool]:
        """Corrects the fit by per-decision importance weights, self-normalised (Jiang and Li 2016;
        Thomas and Brunskill 2016). `ratio` is 1 / propensity where the policy agrees, and else 0.

        Also returns the effective number of episodes, and whether that is enough at most steps.
        """
        log = self.log
        first = self.starts[log.episode]
        logs = np.log(np.where(ratio > 0, ratio, 1.0))
        sums, breaks = np.cumsum(logs), np.cumsum(ratio == 0)
        is_unbroken = breaks - breaks[first] + (ratio[first] == 0) == 0
        weight = is_unbroken * np.exp(np.minimum(sums - sums[first] + logs[first], 200))
        rows = log.moves
        step, weight, steps = log.step[rows], weight[rows], log.step.max() + 1
        totals, squares = (np.bincount(step, each, steps) for each in (weight, weight**2))
        is_last = np.append(np.diff(log.episode[rows]) != 0, True)
        over = np.bincount(step, weight * is_last, steps)  # An episode that has ended still counts.
        everyone = totals + np.append(0, np.cumsum(over)[:-1])
        visits = self.gamma**step * weight / np.where(everyone > 0, everyone, 1)[step]
        effective = (totals**2 / np.where(squares > 0, squares, 1))[step]
        errors, importance = self.td_errors(), self.gamma**step
        value = self._value(rows, visits, errors, surprise, float(visits @ errors))
        # Beyond a truncation, or where no weight is left, the fit alone speaks, with its own error.
        reached = importance[effective >= FEWEST_EFFECTIVE].sum() / len(self.starts)
        left = max(1 - reached / self.visits_to(np.ones(len(log))), 0.0)
        value.unseen += (left * self.value(surprise).error) ** 2
        is_enough = left <= 0.05
        return value, float(np.average(effective, weights=importance)), bool(is_enough)

    def _value(
        self, rows: Array, visits: Array, errors: Array, surprise: float, correction: float
    ) -> Value:
        episode, at_start = self.log.episode, self.values[self.starts]
        influence = np.bincount(episode[rows], visits * errors, episode[-1] + 1)
        influence[episode[self.starts]] += (at_start - at_start.mean()) / len(at_start)
        typical = np.square(visits).sum() / (np.abs(visits).sum() or 1)
        # It allows for one more error as large as any: few rows may hold no rare reward.
        unseen = (typical * surprise) ** 2 + self.unsettled
        return Value(float(at_start.mean()) + correction, influence, float(unseen))


def pooled(values: Sequence[Value]) -> Value:
    """Returns the mean of estimates from separate episodes."""
    count = len(values)
    return Value(
        sum(each.mean for each in values) / count,
        np.concatenate([each.influence for each in values]) / count,
        sum(each.unseen for each in values) / count**2,
        sum(each.slack for each in values) / count,
    )


def principal_features(hidden: Array, values: Array) -> Array:
    """Returns a constant, a network's values, and the principal components of its hidden units,
    which have a variance of 1."""
    centred = hidden - hidden.mean(axis=0, dtype=float)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    kept = np.flatnonzero(variances > 1e-6 * variances[-1])[-MOST_COMPONENTS:]
    components = centred @ (axes[:, kept] / np.sqrt(variances[kept]))
    return np.column_stack([np.ones(len(values)), values - values.mean(dtype=float), components])


def _shrunk(
    weighted: Array, change: Array, surplus: Array, first: Array, spread: float
) -> tuple[Array, float]:
    """Returns a stand-in for the inverse of LSTD's matrix, which may be all but singular.

    It is the posterior mean's, where each feature is expected to change the values by no more than
    their `spread`. Also returns the variance that the data leave to that prior.
    """
    level = np.linalg.lstsq(change[:, :1], surplus)[0]
    noise = np.sqrt(np.square(surplus - change[:, :1] @ level).sum() / max(len(surplus), 1))
    scales = np.ones(len(first))
    scales[1] = 1 / (spread or 1)
    weighted, change, first = weighted * scales, change * scales, first * scales
    system, moments = weighted.T @ change, weighted.T @ weighted
    moments += np.eye(len(first)) * (RIDGE + 0.1 * moments[0, 0] / max(len(surplus), 1))
    projected = np.linalg.solve(moments, system).T
    firmness = np.full(len(first), (noise / (spread + noise or 1)) ** 2 + RIDGE)
    firmness[0] = RIDGE
    inverse = np.linalg.solve(projected @ system + np.diag(firmness), projected)
    unsettled = (first - first @ inverse @ system)[1:] * (spread + noise) * HEAVY_TAILS
    return inverse * np.outer(scales, scales), float(unsettled @ unsettled)
