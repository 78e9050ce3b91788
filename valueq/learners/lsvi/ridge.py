"""Ridge regression on features, with a Gram matrix for each action."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from valueq.bellman.targets import td_targets
from valueq.compiled import Array
from valueq.errors import UsageError
from valueq.learners.lsvi.encodings import BLOCK, Encodings
from valueq.learners.lsvi.regression import Regression, Round
from valueq.machine import require_memory
from valueq.qfunctions import QFunction
from valueq.qfunctions.cautious import Pessimistic, norms
from valueq.qfunctions.features import EVERY, Features, as_matrix, encoded
from valueq.qfunctions.linear import LinearQ
from valueq.replay.distinct import DistinctTransitions
from valueq.transitions import TERMINATED, Transitions

MOST_FEATURES = 8192
COVERAGE_SAMPLES = 128
# The automatic limit on the data. With 3 rows a weight, tile coding fails on MountainCar.
ROWS_PER_WEIGHT, FEWEST_ROWS, MOST_DENSE_ROWS = 25, 5000, 20_000
# How a sample of the data is divided: by leverage, by reward, among endings, and evenly.
IMPORTANCE_SHARES = np.array([0.6, 0.1, 0.05, 0.25])


class RidgeRegression(Regression):
    """weights[:, a] = (ridge I + sum of phi phi^T)^-1 sum of phi * target, over action a's data.

    Beyond `most_rows` distinct transitions, a weighted sample of half as many stands in for them.
    """

    STATE = ("data", "gram", "inverse", "q", "before", "bonus", "caps", "pending")

    def __init__(
        self, features: Features, ridge: float, most_rows: int | Literal["auto"] | None
    ) -> None:
        if features.size > MOST_FEATURES or ridge <= 0:
            raise UsageError(
                f"Ridge regression takes up to {MOST_FEATURES:,} features (these are "
                f"{features.size:,}) and algo.ridge above 0. For more features, use algo=linear_q."
            )
        self.features = features
        self.ridge = ridge
        self.most_rows = _enough_rows(features) if most_rows == "auto" else most_rows
        self.actions = features.spaces.actions.count
        require_memory("A Gram matrix for each action", self.actions, 3 * 8 * features.size**2)
        self.data = DistinctTransitions(features.spaces)
        self.q = LinearQ.zeros(features, self.actions)
        self.before = self.q.copy()
        self.bonus = 0.0
        self.caps = np.full(1, np.inf)
        self.clear()

    def clear(self) -> None:
        self.data.clear()
        self._forget_features()

    def _forget_features(self) -> None:
        self._here, self._there = Encodings(self.features), Encodings(self.features)
        identity = np.tile(np.eye(self.features.size), (self.actions, 1, 1))
        self.gram, self.inverse = identity * self.ridge, identity / self.ridge
        self.pending = np.empty(0, np.int64)

    def add(self, block: Transitions) -> None:
        self.pending = np.append(self.pending, self.data.add(block))

    def rows_held(self) -> int:
        return self.data.size

    def fit(self, round: Round, rng: np.random.Generator) -> None:
        self._add_pending(self.gram, self.inverse)
        self.pending = self.pending[:0]
        if self.most_rows and self.data.size > self.most_rows:
            self._thin((self.most_rows + 1) // 2, rng)
        self.bonus, self.caps = round.bonus(), round.caps()
        self._regress(round, self.inverse, self._noise(round, rng), self.q, self.before)

    def rescale(self, factor: float) -> None:
        self.q.weights *= factor
        self.before.weights *= factor
        self.bonus *= factor
        self.caps = self.caps * factor

    def values(self, obs: Array) -> Array:
        values = self.q.values(obs)
        if not self.bonus:
            return values
        caps = self.caps[obs[:, -1:].astype(int)] if len(self.caps) > 1 else self.caps
        return np.minimum(values + self.bonus * self.norms(obs), caps)

    def norms(self, obs: Array) -> Array:
        """Returns sqrt(phi^T Gram^-1 phi) for each observation and action."""
        return norms(*encoded(self.features, obs), self.inverse)

    def estimate(self, plain: Round | None) -> QFunction:
        if not plain:
            return Pessimistic(self.q, self.inverse, -self.bonus) if self.bonus < 0 else self.q
        q, inverse = LinearQ.zeros(self.features, self.actions), self.inverse.copy()
        self._add_pending(self.gram.copy(), inverse)  # The steps since the last round.
        self._regress(plain, inverse, 0.0 * q.weights, q, q.copy())
        return q

    def coverage(self, obs: Array | None, legal: Array | None) -> dict[str, float]:
        if obs is None:
            seen = self.data.rows().obs
            obs = seen[:: 1 + len(seen) // COVERAGE_SAMPLES]
        sizes = self.norms(obs)
        return {"lsvi/max_norm": float((sizes if legal is None else sizes[legal]).max(initial=0))}

    def previous(self) -> QFunction:
        return self.before

    def _add_pending(self, gram: Array, inverse: Array) -> None:
        new = self.data.rows()[self.pending]
        for action in np.unique(new.action):
            obs = new.obs[new.action == action]
            _add_to_gram(self.features, obs, gram[action], inverse[action])

    def _thin(self, count: int, rng: np.random.Generator) -> None:
        """Samples rows by their leverage, which keeps the regression nearly as it was (Drineas et
        al. 2006). Rows with a rare reward or ending matter as much, so they are favoured too."""
        rows, counts = self.data.rows(), self.data.counts()
        leverage = np.empty(len(rows))
        for action, at in _blocks_by_action(rows.action):
            phi = encoded(self.features, rows.obs[at])
            leverage[at] = norms(*phi, self.inverse[action : action + 1])[:, 0] ** 2
        surprise = np.abs(rows.reward - np.median(rows.reward))
        parts = counts * np.array([leverage, surprise, rows.ended == TERMINATED, 0 * counts + 1])
        totals = parts.sum(axis=1)
        self.data.thin((IMPORTANCE_SHARES / np.where(totals, totals, 1)) @ parts, count, rng)

        self._forget_features()
        rows, counts = self.data.rows(), self.data.counts()
        for action, at in _blocks_by_action(rows.action):
            indexes, values = encoded(self.features, rows.obs[at])
            phi = as_matrix(indexes, values * np.sqrt(counts[at, None]), self.features.size)
            self.gram[action] = self.gram[action] + phi.T @ phi
        self.inverse[:] = np.linalg.inv(self.gram)

    def _noise(self, round: Round, rng: np.random.Generator) -> Array:
        """Draws from N(0, (noise * reward scale)^2 Gram^-1) for each step's weights."""
        if not round.noise:
            return np.zeros_like(self.q.weights)
        draws = rng.standard_normal((self.actions, self.features.size, round.horizon or 1))
        noise = self.inverse @ (np.linalg.cholesky(self.gram) @ draws)
        return round.noise * round.reward_scale * noise.T.reshape(-1, self.actions)

    def _regress(
        self, round: Round, inverse: Array, noise: Array, q: LinearQ, before: LinearQ
    ) -> None:
        """Fits `q`. The methods that explore clip next values, lest the sweeps diverge."""
        rows, counts = self.data.rows(), self.data.counts()
        here_transposed, there = self._here.of(rows.obs).T, self._there.of(rows.next_obs)
        chosen = np.eye(self.actions)[rows.action] * counts[:, None]
        discounts = np.where(rows.ended == TERMINATED, 0.0, round.gamma)
        bonus = round.bonus() and round.bonus() * self.norms(rows.next_obs)
        is_bounded = round.optimism or round.noise or round.pessimism is not None or q is not self.q
        lows, highs = round.possible_values(rows.reward)
        shape = (-1, self.features.size, self.actions)
        weights, noise = q.weights.reshape(shape), noise.reshape(shape)

        def regression(next_q: Array) -> Array:
            targets = td_targets(rows.reward, discounts, next_q, next_q, rows.next_legal)
            moments = here_transposed @ (chosen * targets[:, None])
            return (inverse @ moments.T[:, :, None])[:, :, 0].T

        def next_values(step: int) -> Array:
            values = there @ weights[step]
            return (values + bonus).clip(lows[step], highs[step]) if is_bounded else values

        if round.horizon:
            next_q = np.zeros_like(chosen)
            for step in reversed(range(round.horizon)):
                weights[step] = regression(next_q) + noise[step]
                next_q = next_values(step)
            before.weights[:] = q.weights
        for _ in range(0 if round.horizon else round.sweeps):
            before.weights[:] = q.weights
            weights[0] = regression(next_values(0)) + noise[0]
            enough = round.tolerance + round.relative_tolerance * np.abs(q.weights).max()
            if np.abs(q.weights - before.weights).max() <= enough:
                break


def _enough_rows(features: Features) -> int:
    """Returns how many rows pin down the weights, less where dense features make rows costly."""
    rows = max(ROWS_PER_WEIGHT * features.size * features.spaces.actions.count, FEWEST_ROWS)
    indexes, _ = encoded(features, features.spaces.observations.zeros(0))
    return min(rows, MOST_DENSE_ROWS) if indexes is EVERY else rows


def _blocks_by_action(actions: Array) -> Iterator[tuple[int, Array]]:
    """Yields an action with up to BLOCK of its row numbers, until all rows have come."""
    for action in np.unique(actions):
        rows = np.flatnonzero(actions == action)
        yield from ((action, rows[first : first + BLOCK]) for first in range(0, len(rows), BLOCK))


def _add_to_gram(features: Features, obs: Array, gram: Array, inverse: Array) -> None:
    """Adds Phi^T Phi to `gram` and updates `inverse`, by Woodbury's identity if rows are few."""
    for first in range(0, len(obs), BLOCK):
        phi = as_matrix(*encoded(features, obs[first : first + BLOCK]), features.size)
        gram[:] = gram + phi.T @ phi  # With a sparse product, += would make a new array.
    if len(obs) > min(len(gram) // 2, BLOCK):
        inverse[:] = np.linalg.inv(gram)
        return
    along = phi @ inverse
    half = np.linalg.solve(np.linalg.cholesky(np.eye(len(obs)) + phi @ along.T), along)
    inverse -= half.T @ half
