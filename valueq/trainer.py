"""The one loop that trains every algorithm."""

from collections.abc import Iterator

from valueq.clock import Clock
from valueq.learners import Learner
from valueq.rewards import RewardSizes
from valueq.sources import Source
from valueq.transitions import Transitions


def train(
    source: Source, learner: Learner, clock: Clock, reward_sizes: RewardSizes | None = None
) -> Iterator[Transitions]:
    """Collects and learns in turn, and yields each block once it has been learned from.

    Between two blocks, the run can be measured, saved or stopped.
    """
    act, by_episode, wanted = learner.act, learner.wants_episode_ends, learner.steps_wanted() or 1
    while clock.step < clock.steps:
        block = source.collect(act, min(wanted, clock.steps - clock.step), by_episode)
        if reward_sizes:
            reward_sizes.observe(block.reward, block.ended)
        learner.learn(block)
        if not (wanted := learner.steps_wanted()):
            clock.finish()
        yield block
