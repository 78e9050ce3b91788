"""The `backup` group: what the next state is taken to be worth."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

import numpy as np

from valueq.bellman.targets import expected_targets, sampled_targets
from valueq.compiled import Array
from valueq.explore.dithering import Exploration
from valueq.learners.losses import Loss, require_plain
from valueq.qfunctions import Trainable
from valueq.transitions import Transitions


class Backup:
    """Turns transitions into targets, for a table, a linear model or a network."""

    # Whether `targets` reads `batch.next_action`, which only a table's batches have.
    NEEDS_NEXT_ACTION: ClassVar[bool] = False

    def targets(self, batch: Transitions, online: Trainable, frozen: Trainable) -> Array:
        """Returns what Q(s, a) is regressed onto, for each transition.

        `frozen` is the target network, or the other of two tables, or else `online` itself.
        """
        raise NotImplementedError

    def keeps_trace(self, batch: Transitions, online: Trainable) -> Array:
        """Returns, for each transition, whether eligibility traces pass its next action."""
        return np.ones(len(batch), bool)


@dataclass
class Greedy(Backup):
    """r + discount * Q_target(s', argmax Q_picks(s', .))

    This is Q-learning and DQN (Mnih et al. 2015) when the target picks, and Double DQN
    (van Hasselt et al. 2016) when the online network does.
    """

    loss: Loss = field(default_factory=Loss)
    picks: Literal["online", "target"] = "target"

    def targets(self, batch: Transitions, online: Trainable, frozen: Trainable) -> Array:
        outputs = frozen.outputs(batch.next_obs)
        if self.picks == "online":
            picks = online.values(batch.next_obs)
        else:
            picks = self.loss.readout.values(outputs)
        return self.loss.targets(batch.reward, batch.discount, picks, outputs, batch.next_legal)

    def keeps_trace(self, batch: Transitions, online: Trainable) -> Array:
        """Ends the traces at an exploratory action, as in Watkins's Q(lambda)."""
        q = np.where(batch.next_legal, online.values(batch.next_obs), -np.inf)
        return q[np.arange(len(q)), batch.next_action] == q.max(axis=1)


@dataclass
class Expected(Backup):
    """r + discount * the mean of Q_target(s', .) under the exploring rule: expected SARSA
    (van Seijen et al. 2009). The rule's probabilities come from the network that `picks`."""

    explore: Exploration
    loss: Loss = field(default_factory=Loss)
    picks: Literal["online", "target"] = "target"

    def __post_init__(self) -> None:
        require_plain(self.loss, "backup=expected")

    def targets(self, batch: Transitions, online: Trainable, frozen: Trainable) -> Array:
        q = frozen.values(batch.next_obs)
        picks = online.values(batch.next_obs) if self.picks == "online" else q
        chances = self.explore.probabilities(picks, batch.next_legal)
        return expected_targets(batch.reward, batch.discount, chances, q)


class Sampled(Backup):
    """r + discount * Q(s', a'), for the action a' that was really played next: SARSA
    (Rummery and Niranjan 1994)."""

    NEEDS_NEXT_ACTION = True

    def targets(self, batch: Transitions, online: Trainable, frozen: Trainable) -> Array:
        q = frozen.values(batch.next_obs)
        return sampled_targets(batch.reward, batch.discount, batch.next_action, q)
