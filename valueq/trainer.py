"""The one loop that trains every algorithm."""

from collections.abc import Iterator
from typing import Protocol

from valueq.clock import Clock
from valueq.learners import Learner
from valueq.transitions import Actor, Transitions


class Source(Protocol):
    """Where transitions come from."""

    def collect(self, act: Actor, steps: int) -> Transitions:
        """Advances the clock by about `steps`. The block is valid until the next call."""

    def report(self) -> dict[str, float]:
        """Measurements since the last report, by TensorBoard tag."""


def train(source: Source, learner: Learner, clock: Clock) -> Iterator[int]:
    """Collects and learns in turn. Yields the step whenever the run can be watched or stopped."""
    act = learner.act
    while clock.step < clock.steps:
        block = source.collect(act, min(learner.steps_wanted(), clock.steps - clock.step))
        learner.learn(block)
        yield clock.step
