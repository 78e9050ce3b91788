"""The residual gradient (Baird 1995): true gradient descent on the squared TD error."""

from dataclasses import dataclass

import numpy as np

from valueq.bellman.losses import through_targets
from valueq.errors import UsageError
from valueq.learners.backups import Greedy
from valueq.learners.dqn import GradientQ
from valueq.learners.losses import require_plain
from valueq.qfunctions import Trainable


@dataclass(kw_only=True)
class ResidualQ(GradientQ):
    """The residual gradient converges, but to a wrong answer where transitions are random."""

    def __post_init__(self) -> None:
        require_plain(self.loss, "The residual gradient")
        if self.target:
            raise UsageError("The residual gradient has no frozen target. Set target=none.")
        if type(self.backup) is not Greedy:
            raise UsageError("The residual gradient flows through a maximum. Set backup=greedy.")
        super().__post_init__()

    def reads_observations(self) -> bool:
        return True

    def update(self, online: Trainable, frozen: Trainable, picker: Trainable) -> None:
        """Takes DQN's step, except that the gradient also flows through Q(s', a')."""
        slots, weights = self.buffer.sample(self.batch_size)
        batch = self.read_batch(slots)
        targets = self.backup.targets(batch, picker, frozen)
        both = online.forward(np.concatenate([batch.obs, batch.next_obs]))
        here, there = both[: len(slots)], both[len(slots) :]
        loss, gradient, q, errors, priorities = self.loss(here, batch.action, targets, weights)
        self.tally.add(loss, q, errors, self.updates + 1)
        heads = self.spaces.actions.heads
        next_gradient = through_targets(gradient, batch.discount, there, batch.next_legal, heads)
        online.backward(np.concatenate([gradient, next_gradient]))
        online.apply_gradient(self.lr_now, self.max_grad_norm)
        if self.buffer.reprioritize:
            self.buffer.reprioritize(slots, priorities)
