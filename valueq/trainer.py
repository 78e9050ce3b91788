"""The one loop that trains every algorithm."""

from collections.abc import Iterator

from valueq.clock import Clock
from valueq.envs.source import Source
from valueq.learners import Learner
from valueq.rewards import RewardSizes


def train(
    source: Source, learner: Learner, clock: Clock, rewards: RewardSizes | None = None
) -> Iterator[int]:
    """Collects and learns in turn. Yields the step whenever the run can be watched or stopped."""
    act = learner.act
    while clock.step < clock.steps:
        block = source.collect(act, min(learner.steps_wanted(), clock.steps - clock.step))
        if rewards:
            rewards.observe(block)
        learner.learn(block)
        yield clock.step
