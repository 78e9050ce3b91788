"""Learners: each turns blocks of transitions into a better estimate of Q."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from valueq.compiled import Array
from valueq.errors import UsageError
from valueq.mdp.problem import Problem
from valueq.qfunctions import QFunction
from valueq.transitions import Need, Transitions

# By TensorBoard tag: a number for a curve, or an array for a histogram.
Report = dict[str, Any]


class Learner(ABC):
    # The attributes that a checkpoint holds.
    STATE: ClassVar[tuple[str, ...]] = ()
    FACTORS: ClassVar[bool] = False  # Whether it takes actions with a head for each component.
    REPLAYS: ClassVar[bool] = False  # Whether it goes on learning from old blocks, as a log needs.
    need: Need = "transitions"
    wants_episode_ends = False  # Whether `learn` must be called as soon as an episode ends.
    updates = 0

    @abstractmethod
    def learn(self, block: Transitions) -> None:
        """Takes the transitions since the last call. The block is valid during this call only."""

    @abstractmethod
    def estimate(self) -> QFunction:
        """Returns the best estimate of Q, without optimism or noise, and changes nothing."""

    def report(self) -> Report:
        """Returns its measurements since the last report."""
        return {}

    def act(self, obs: Array, legal: Array) -> Array:
        """Returns an action index for each parallel environment, exploration included."""
        raise NotImplementedError

    def steps_wanted(self) -> int:
        """Returns how many steps may pass before `learn` is next called. 0 ends the run."""
        return 1

    def against_model(self, problem: Problem, obs: Array, relevant: Array) -> dict[str, float]:
        """Returns its own measures, given the model, each state's row and the pairs that matter."""
        return {}

    def start_from(self, start: Any) -> None:
        """Takes on an earlier policy, which is `start.q`, before the first step."""
        raise NotImplementedError

    def cut_episodes(self) -> None:  # noqa: B027
        """Notes that the episodes in progress were abandoned, so that no step follows them."""

    def conclusion(self) -> dict[str, Any]:
        """Returns entries for result.json. One named "warning" is also shown to the user."""
        return {}


def require_an_update(steps: int, every: int, key: str, warmup: int = 0) -> None:
    """Refuses a run that ends before the first multiple of `every` steps after the warm-up."""
    if steps < (first := (warmup // every + 1) * every):
        told = f"algo.warmup is {warmup} and " if warmup else ""
        raise UsageError(
            f"steps={steps} ends before the first update, at step {first} ({told}{key} is "
            f"{every}), so nothing would be learned. Raise steps, or lower those."
        )
