"""Where transitions come from. Nothing outside this package asks which kind a source is."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from valueq.errors import UsageError
from valueq.qfunctions import QFunction
from valueq.transitions import Actor, Need, Transitions

# The episodes' returns, their lengths, and how they ended.
Outcomes = tuple[list[float], list[int], list[int]]
# Plays a greedy episode from each seed, for at most so many steps.
BulkPlayer = Callable[[QFunction, list[int], int], Outcomes]


class Source(ABC):
    """Gives the trainer its blocks of transitions, and keeps the run's time on the clock."""

    # Where a source has one, it is quicker than playing the same episodes one by one.
    bulk_player: BulkPlayer | None = None

    @abstractmethod
    def collect(self, act: Actor, steps: int, by_episode: bool = False) -> Transitions:
        """Returns about `steps` transitions, or with `by_episode`, fewer if an episode ends.

        The block is valid until the next call.
        """

    def check_serves(self, need: Need) -> None:
        """Raises UsageError unless it gives what a learner needs."""
        if need == "model":
            raise UsageError("A planner takes no transitions, so it needs source=iterations.")

    def log_period(self, usual: int) -> int | None:
        """Returns the default number of steps between reports. None lets it grow with the run."""
        return usual

    def report(self) -> dict[str, float]:
        """Returns its measurements since the last report, by TensorBoard tag."""
        return {}

    def interpret(self, figures: dict[str, Any]) -> dict[str, Any]:
        """Returns a run's figures without those that mean nothing here, and with any stand-ins."""
        return figures

    def paused(self) -> AbstractContextManager[None]:
        """Returns a context within which the environment may be used for evaluation."""
        return nullcontext()

    def broke_episodes(self) -> bool:
        """Returns whether the last pause or restore had to abandon the episodes in progress."""
        return False

    def close(self) -> None:  # noqa: B027
        """Releases environments and processes."""
