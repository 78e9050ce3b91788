"""Where transitions come from."""

from abc import ABC, abstractmethod

from valueq.transitions import Actor, Transitions


class Source(ABC):
    """Gives the trainer its blocks of transitions."""

    # Whether a step is a planner's iteration, and not a transition.
    counts_iterations = False
    plays_episodes = False
    stops_at_ends = False  # Whether a block ends as soon as an episode does.

    @abstractmethod
    def collect(self, act: Actor, steps: int) -> Transitions:
        """Advances the clock by about `steps`. The block is valid until the next call."""

    def report(self) -> dict[str, float]:
        """Measurements since the last report, by TensorBoard tag."""
        return {}

    def close(self) -> None:  # noqa: B027
        """Releases environments and processes."""
