"""Regression on a table. The counted model is its sufficient statistic, so a round costs the same
however much data there is, and is value iteration on that model."""

import numpy as np

from valueq.bellman import planning
from valueq.compiled import Array, kernel
from valueq.learners.lsvi.regression import Regression, Round
from valueq.mdp.problem import Problem
from valueq.models.counted import TRIED, CountedModel
from valueq.qfunctions import QFunction, table
from valueq.qfunctions.features import OneHot
from valueq.transitions import Transitions


class CountRegression(Regression):
    STATE = ("model", "q", "before", "tried")

    def __init__(self, features: OneHot, ridge: float) -> None:
        self.features = features
        self.ridge = ridge
        self.model = CountedModel(features.grid, features.spaces.actions.count)
        self.q = table.Table.zeros(features, copies=6).q
        self.before = self.q.copy()
        self.tried = np.zeros(self.model.legal.shape, bool)
        self._axes = features.grid.axes

    def add(self, block: Transitions) -> None:
        self.model.add(block)

    def clear(self) -> None:
        self.model.clear()

    def pairs_tried(self) -> int:
        return self.model.used.item(TRIED)

    def fit(self, round: Round, rng: np.random.Generator) -> None:
        mdp, visits = self.model.mdp(self.ridge), self.model.visits
        self.tried |= visits > 0
        if round.pessimism is not None:
            return self._solve_on_tried(round, self.q, self.before)
        shape = (-1, *visits.shape)
        rewards, untried = mdp.rewards, self.q.reshape(shape)
        if round.optimism or round.noise:
            most = round.reward_scale * round.futures()[:, None, None]
            draws = rng.standard_normal(untried.shape) * round.noise if round.noise else 0.0
            uncertainty = round.reward_scale / np.sqrt(np.maximum(visits, 1) + self.ridge)
            rewards = rewards + (round.optimism + draws) * uncertainty
            untried = most if round.optimism else most * draws / round.noise
        problem = Problem(mdp, round.gamma, round.horizon)
        rewards = np.where(visits > 0, rewards, untried)
        _solve(problem, rewards, mdp.legal, round, self.q, self.before)

    def rescale(self, factor: float) -> None:
        self.q *= factor
        self.before *= factor

    def values(self, obs: Array) -> Array:
        return table.look_up(self._axes, self.q, obs)

    def estimate(self, plain: Round | None) -> QFunction:
        q, layers = self.q, len(self.q) // len(self.tried)
        if plain:
            q = np.zeros_like(q)
            self._solve_on_tried(plain, q, q.copy())
        return table.Table(self.features, table.prefer_tried(q, np.tile(self.tried, (layers, 1))))

    def _solve_on_tried(self, round: Round, q: Array, before: Array) -> None:
        """Plans with the tried actions alone. With none, it assumes the worst for ever."""
        mdp, visits = self.model.mdp(self.ridge), self.model.visits
        visited = visits > 0
        rewards = mdp.rewards + round.bonus() / np.sqrt(np.maximum(visits, 1) + self.ridge)
        worst = rewards[visited].min(initial=0) * round.futures()[:, None, None]
        known = np.where(visited.any(axis=1, keepdims=True), visited & mdp.legal, True)
        problem = Problem(mdp, round.gamma, round.horizon)
        _solve(problem, np.where(visited, rewards, worst), known, round, q, before)

    def coverage(self, obs: Array | None, legal: Array | None) -> dict[str, float]:
        cells = self.tried.any(axis=1) if obs is None else self.features.grid.cells(obs)
        wanted = self.model.legal[cells] if legal is None else legal
        visits = self.model.visits[cells][wanted]
        return {"lsvi/min_visits": float(visits.min())} if visits.size else {}

    def previous(self) -> QFunction:
        return table.Table(self.features, self.before)


def _solve(
    problem: Problem, rewards: Array, legal: Array, round: Round, q: Array, before: Array
) -> None:
    if round.horizon:
        before[:] = q[:] = problem.backward_induction(legal, rewards, round.caps())
    else:
        _sweep(*problem.mdp.sparse, rewards.ravel(), round.gamma, legal, round.caps()[0],
               round.sweeps, round.tolerance, round.relative_tolerance, q, before)  # fmt: skip


@kernel
def _sweep(
    first: Array,
    successor: Array,
    weight: Array,
    rewards: Array,
    gamma: float,
    legal: Array,
    cap: float,
    sweeps: int,
    tolerance: float,
    relative_tolerance: float,
    q: Array,
    before: Array,
) -> None:
    v, new, old = np.empty(len(q)), q.reshape(-1), before.reshape(-1)
    for _ in range(sweeps):
        planning.state_values(q, legal, v)
        for pair in range(len(new)):
            old[pair] = new[pair]
        planning.backup(first, successor, weight, rewards, gamma, v, new)
        change = 0.0
        for pair in range(len(new)):
            new[pair] = min(new[pair], cap)
            change = max(change, abs(new[pair] - old[pair]) - relative_tolerance * abs(new[pair]))
        if change <= tolerance:
            break
