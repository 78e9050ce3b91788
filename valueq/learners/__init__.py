"""Learners: each turns blocks of transitions into a better estimate of Q."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from valueq.compiled import Array
from valueq.mdp.problem import Problem
from valueq.transitions import Transitions
from valueq.values import QFunction

# By TensorBoard tag: a number for a curve, or an array for a histogram.
Report = dict[str, Any]


class Learner(ABC):
    # The attributes that a checkpoint holds.
    STATE: ClassVar[tuple[str, ...]] = ()
    NEEDS_DATA: ClassVar[bool] = True
    updates = 0

    @abstractmethod
    def learn(self, block: Transitions) -> None: ...

    @abstractmethod
    def estimate(self) -> QFunction:
        """The best estimate of Q, without optimism or noise. Using it changes no later update."""

    @abstractmethod
    def report(self) -> Report:
        """Measurements since the last report."""

    def act(self, obs: Array, legal: Array) -> Array:
        """An action index for each row, exploration included."""
        raise NotImplementedError

    def steps_wanted(self) -> int:
        """How many steps may pass before `learn` must be called."""
        return 1

    def against_model(self, problem: Problem, obs: Array, relevant: Array) -> dict[str, float]:
        """Its own measures, given the true model, every state's row and the pairs that matter."""
        return {}

    def cut_episodes(self) -> None:  # noqa: B027
        """The episodes in progress were abandoned, so no later step follows on from them."""

    def conclusion(self) -> dict[str, Any]:
        """Entries for result.json. One named "warning" is also shown to the user."""
        return {}
