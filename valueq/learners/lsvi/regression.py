"""What the tabular and the linear regression have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from valueq.bellman.targets import future_steps
from valueq.compiled import Array
from valueq.qfunctions import QFunction
from valueq.transitions import Transitions


@dataclass
class Round:
    """How one round of regressions is done.

    Both `optimism` and `noise` multiply the regression's own uncertainty, which is 1 / sqrt(n)
    on a table and the norm of phi under the inverse Gram matrix on features.
    """

    gamma: float
    horizon: int | None
    sweeps: int
    tolerance: float  # Sweeps stop once each change is within this,
    relative_tolerance: float  # plus this share of what changed.
    reward_scale: float
    optimism: float = 0.0
    noise: float = 0.0
    # In the rewards' unit. Unless it is None, an action that was never tried is never counted on.
    pessimism: float | None = None

    def bonus(self) -> float:
        """Returns what the uncertainty is multiplied by, which is negative for pessimism."""
        return self.optimism * self.reward_scale - (self.pessimism or 0.0)

    def futures(self) -> Array:
        """Returns, for each step, the discounted number of steps to come."""
        if self.horizon:
            return np.cumsum(self.gamma ** np.arange(self.horizon, dtype=float))[::-1]
        return np.array([future_steps(self.gamma)])

    def caps(self) -> Array:
        """Returns, for each step, the most that an optimistic value may be."""
        futures = self.futures()
        return self.reward_scale * futures if self.optimism else np.full(len(futures), np.inf)

    def possible_values(self, rewards: Array) -> tuple[Array, Array]:
        """Returns each step's least and greatest sum of these rewards and any noise."""
        futures, slack = self.futures(), self.reward_scale if self.noise else 0.0
        highs = self.caps() if self.optimism else (rewards.max(initial=0) + slack) * futures
        return (rewards.min(initial=0) - slack) * futures, highs


class Regression(ABC):
    """Holds data and fits Q to it. With a horizon, all steps share the data."""

    def rows_held(self) -> int:
        """Returns the number of stored transitions that each sweep passes over."""
        return 0

    def pairs_tried(self) -> int:
        """Returns the number of distinct pairs in the data, where they can be counted."""
        return 0

    @abstractmethod
    def add(self, block: Transitions) -> None: ...

    @abstractmethod
    def clear(self) -> None:
        """Forgets the data, and keeps Q."""

    @abstractmethod
    def fit(self, round: Round, rng: np.random.Generator) -> None:
        """Regresses Q onto its Bellman targets, `sweeps` times or once for each step."""

    @abstractmethod
    def rescale(self, factor: float) -> None:
        """Multiplies Q, with its optimism, by `factor`."""

    @abstractmethod
    def values(self, obs: Array) -> Array:
        """Returns the Q-values to act on, optimism and noise included."""

    @abstractmethod
    def estimate(self, plain: Round | None) -> QFunction:
        """Returns the present Q or, given `plain`, a fresh fit by that round."""

    @abstractmethod
    def coverage(self, obs: Array | None, legal: Array | None) -> dict[str, float]:
        """Measures how well the data covers the given pairs, or else the states seen."""

    @abstractmethod
    def previous(self) -> QFunction:
        """Returns the Q whose backup the present one was regressed onto."""
