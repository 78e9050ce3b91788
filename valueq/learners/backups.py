"""Who picks the next action, and who values it."""

from dataclasses import dataclass
from typing import Literal, Protocol

from valueq.compiled import Array
from valueq.learners.losses import Loss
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

    loss: Loss
    picks: Literal["online", "target"] = "target"

    def targets(self, batch: Transitions, online: Trainable, frozen: Trainable) -> Array:
        outputs = frozen.outputs(batch.next_obs)
        if self.picks == "online":
            picks = online.values(batch.next_obs)
        else:
            picks = self.loss.readout.values(outputs)
        return self.loss.targets(batch, picks, outputs)
