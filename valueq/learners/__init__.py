"""Learners: each turns blocks of transitions into a better estimate of Q."""

from typing import Protocol

from valueq.compiled import Array
from valueq.transitions import Transitions
from valueq.values import QFunction

# By TensorBoard tag: a number for a curve, or an array for a histogram.
Report = dict[str, float | Array]


class Learner(Protocol):
    updates: int

    def act(self, obs: Array, legal: Array) -> Array:
        """An action index for each row, exploration included."""

    def steps_wanted(self) -> int:
        """How many steps may pass before `learn` must be called."""

    def learn(self, block: Transitions) -> None: ...

    def estimate(self) -> QFunction:
        """The best estimate of Q, without optimism or noise. Using it changes no later update."""

    def report(self) -> Report:
        """Measurements since the last report."""
