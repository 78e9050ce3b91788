"""Q-learning from a log, among the actions that its rule is likely enough to take."""

from dataclasses import dataclass, field

from valueq.learners.cloning import Clone
from valueq.learners.conservative import UPDATES_AT_ONCE
from valueq.learners.dqn import GradientQ
from valueq.logs.log import Log
from valueq.qfunctions import QFunction
from valueq.qfunctions.cautious import Constrained
from valueq.settings import PositiveShare
from valueq.transitions import Transitions

# In typical rewards: a penalty so large that it rules an action out.
PROHIBITIVE = 1e4


@dataclass(kw_only=True, slots=True)
class ConstrainedQ(GradientQ):
    """Discrete BCQ (Fujimoto et al. 2019). A clone of the logged rule rules out each action whose
    chance is under `threshold` times the likeliest one's, in targets and in acting."""

    log: Log
    threshold: PositiveShare
    clone: Clone = field(init=False)

    STATE = (*GradientQ.STATE, "clone")
    FACTORS = False

    def __post_init__(self) -> None:
        GradientQ.__post_init__(self)
        self.clone = Clone(self.log, self.rng.spawn(1)[0])

    def steps_wanted(self) -> int:
        return max(UPDATES_AT_ONCE, self.train_every)

    def learn(self, block: Transitions) -> None:
        if len(block):
            chances = self.clone.fit().chances(block.next_obs, block.next_legal)
            block.next_legal &= chances >= self.threshold * chances.max(axis=1, keepdims=True)
        GradientQ.learn(self, block)

    def penalties(self) -> list[tuple[float, float]]:
        return [(self.threshold, PROHIBITIVE * self.reward_sizes.typical)]

    def estimate(self) -> QFunction:
        return Constrained(GradientQ.estimate(self), self.clone.best, self.penalties())
