"""Who picks the next action, and who values it."""

from dataclasses import dataclass
from typing import Literal, Protocol

from valueq.bellman.targets import td_targets
from valueq.compiled import Array
from valueq.transitions import Transitions
from valueq.values import Trainable


class Backup(Protocol):
    def targets(self, batch: Transitions, online: Trainable, frozen: Trainable) -> Array:
        """What Q(s, a) is regressed onto, for each transition."""


@dataclass
class Greedy:
    """r + discount * Q_target(s', argmax Q_picks(s', .))

    DQN (Mnih et al. 2015) when the target network picks, and Double DQN (van Hasselt et al. 2016)
    when the online network does.
    """

    picks: Literal["online", "target"]

    def targets(self, batch: Transitions, online: Trainable, frozen: Trainable) -> Array:
        values = frozen.values(batch.next_obs)
        picks = online.values(batch.next_obs) if self.picks == "online" else values
        return td_targets(batch.reward, batch.discount, picks, values, batch.next_legal)
