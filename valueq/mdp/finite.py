"""A finite MDP as arrays."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from valueq.bellman import planning
from valueq.compiled import Array
from valueq.errors import UsageError

# (probability, next state, reward, terminated), as in the table `P` of Gymnasium's toy text.
Outcome = tuple[float, int, float, bool]
# Wide enough for probabilities that were stored as float32.
SUM_TOLERANCE = 1e-6
# A reward this many times the size of another is taken for a way to forbid an action.
ORDINARY_RANGE = 1e5
SIZE_SAMPLES = 10_000


@dataclass
class FiniteMDP:
    """A sparse model, with a row of `successor`, `probability` and `ends` for each outcome.

    The outcomes of pair number s * actions + a are rows `first[pair]` to `first[pair + 1]`.
    """

    rewards: Array  # (states, actions): the expected reward
    legal: Array  # (states, actions)
    start: Array  # (states,): the probability of starting there
    first: Array
    successor: Array  # uint32, which compiled code can index with without testing for a sign
    probability: Array
    ends: Array
    outcome_rewards: Array | None = None  # None where each outcome pays its pair's expected reward
    reward_noise: Array | None = None  # (states, actions): the deviation of Gaussian noise
    features: Array | None = None  # (states, features): those that an example comes with
    grid: tuple[int, ...] | None = None  # (rows, columns), if the states are cells in reading order
    time_limit: int | None = None  # The step at which the environment cuts an episode.

    @property
    def states(self) -> int:
        return self.rewards.shape[0]

    @property
    def actions(self) -> int:
        return self.rewards.shape[1]

    @cached_property
    def can_end(self) -> bool:
        return bool(self.ends.any())

    @cached_property
    def reward_size(self) -> float:
        """The size of an ordinary reward, which tolerances follow. It is 1 if all rewards are 0.

        It ignores huge penalties, whether they forbid most actions or fill whole states.
        """
        sizes = _sample_of_sizes(self.rewards[self.legal])
        if not sizes.size:
            return 1.0
        best = np.empty(self.states)
        planning.state_values(self.rewards, self.legal, best)
        ordinary = sizes[sizes <= ORDINARY_RANGE * np.quantile(sizes, 0.01, method="lower")]
        candidates = ordinary, _sample_of_sizes(best)
        return min(float(np.median(each)) for each in candidates if each.size)

    @cached_property
    def sparse(self) -> tuple[Array, Array, Array]:
        """The arrays `first`, `successor` and `weight`, as the planning kernels take them."""
        weight = self.probability * ~self.ends if self.can_end else self.probability
        return self.first, self.successor, weight

    def pair_of_outcomes(self) -> Array:
        return np.repeat(np.arange(self.rewards.size), np.diff(self.first))

    @classmethod
    def tabulate(
        cls,
        states: int,
        actions: int,
        outcomes: Callable[[int, int], Iterable[Outcome]],
        start: int | Array,
        **extras: Any,
    ) -> FiniteMDP:
        """Builds an MDP from each pair's outcomes. An action with no outcomes is illegal."""
        by_pair = [list(outcomes(s, a)) for s in range(states) for a in range(actions)]
        counts = np.array([len(listed) for listed in by_pair])
        table = np.array([outcome for listed in by_pair for outcome in listed], float)
        probability, successor, reward, ends = table.T.copy()
        pair = np.repeat(np.arange(len(counts)), counts)
        legal = (counts > 0).reshape(states, actions)
        if (outside := np.flatnonzero(~np.isin(successor, np.arange(states)))).size:
            row = _row_name("P", divmod(pair[outside[0]], actions))
            raise UsageError(f"{row} leads to {successor[outside[0]]:g}, which is not a state.")
        require_finite("R", np.bincount(pair, reward, legal.size).reshape(legal.shape))
        sums = np.bincount(pair, probability, legal.size).reshape(legal.shape)
        negative = np.bincount(pair, probability < 0, legal.size).reshape(legal.shape) > 0
        require_distributions("P", np.where(legal, sums, 1), negative)
        probability /= sums.ravel()[pair]
        return cls(
            rewards=np.bincount(pair, probability * reward, legal.size).reshape(legal.shape),
            legal=legal,
            start=np.eye(1, states, start)[0] if isinstance(start, int) else start,
            first=np.concatenate([[0], np.cumsum(counts)]),
            successor=successor.astype(np.uint32),
            probability=probability,
            ends=ends.astype(bool),
            outcome_rewards=reward,
            **extras,
        )


def _sample_of_sizes(rewards: Array) -> Array:
    """Returns the sizes of the rewards that are not 0, or of a fixed sample if they are many."""
    paid = rewards[rewards != 0]
    many = len(paid) > SIZE_SAMPLES
    return np.abs(np.random.default_rng(0).choice(paid, SIZE_SAMPLES) if many else paid)


def require_finite(name: str, values: Array) -> None:
    if not np.isfinite(values).all():
        index = tuple(np.argwhere(~np.isfinite(values))[0])
        raise UsageError(f"{_row_name(name, index)} is {values[index]}; it must be finite.")


def require_distributions(name: str, sums: Array, has_negative: Array) -> None:
    wrong = has_negative | ~(np.abs(sums - 1) <= SUM_TOLERANCE)
    if wrong.any():
        index = tuple(np.argwhere(wrong)[0])
        fault = "has a negative entry" if has_negative[index] else f"sums to {sums[index]:.8g}"
        raise UsageError(
            f"{_row_name(name, index)} {fault}. Probabilities must be 0 or more and sum to 1."
        )


def _row_name(name: str, index: tuple[Any, ...]) -> str:
    return f"{name}[{', '.join(map(str, index))}]" if index else name
