"""What the tabular and the linear regression have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from valueq.bellman.targets import future_steps
from valueq.compiled import Array
from valueq.transitions import Transitions
from valueq.values import QFunction


@dataclass
class Round:
    """How one round of regressions is done.

    Both `optimism` and `noise` multiply the regression's own uncertainty, which is 1 / sqrt(n)
    on a table and the norm of phi under the inverse Gram matrix on features.
    """

    gamma: float
    horizon: int | None
    sweeps: int
    tolerance: float
    reward_scale: float
    optimism: float = 0.0
    noise: float = 0.0

    def futures(self) -> Array:
        """For each step, the discounted number of steps to come."""
        if self.horizon:
            return np.cumsum(self.gamma ** np.arange(self.horizon, dtype=float))[::-1]
        return np.array([future_steps(self.gamma)])

    def caps(self) -> Array:
        """For each step, the most that an optimistic value may be."""
        futures = self.futures()
        return self.reward_scale * futures if self.optimism else np.full(len(futures), np.inf)

    def possible_values(self, rewards: Array) -> tuple[Array, Array]:
        """For each step, the least and the most that these rewards, and any noise, add up to."""
        futures, slack = self.futures(), self.reward_scale if self.noise else 0.0
        highs = self.caps() if self.optimism else (rewards.max(initial=0) + slack) * futures
        return (rewards.min(initial=0) - slack) * futures, highs


class Regression(ABC):
    """Both assume that the environment is the same at each step, so all steps share the data."""

    @abstractmethod
    def add(self, block: Transitions) -> None: ...

    @abstractmethod
    def clear(self) -> None:
        """Forgets the data, and keeps Q."""

    @abstractmethod
    def fit(self, round: Round, rng: np.random.Generator) -> None:
        """Regresses Q onto its Bellman targets, `sweeps` times or once for each step."""

    @abstractmethod
    def values(self, obs: Array) -> Array:
        """Q to act on, optimism and noise included."""

    @abstractmethod
    def estimate(self, plain: Round | None) -> QFunction:
        """The present Q or, given `plain`, a fresh fit by that round. Changes nothing."""

    @abstractmethod
    def coverage(self, obs: Array | None, legal: Array | None) -> dict[str, float]:
        """How well the data covers the given pairs, or else the states that it has seen."""

    @abstractmethod
    def previous(self) -> QFunction:
        """The Q whose backup the present one was regressed onto."""
