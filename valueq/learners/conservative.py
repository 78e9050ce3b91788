"""Conservative Q-learning, for discrete actions (Kumar et al. 2020)."""

from dataclasses import dataclass

import numpy as np

from valueq.bellman.distributions import Fit
from valueq.bellman.losses import add_conservative
from valueq.compiled import Array
from valueq.learners import batches
from valueq.learners.dqn import GradientQ
from valueq.learners.losses import Loss, require_plain
from valueq.logs.log import Log
from valueq.settings import NonNegative
from valueq.transitions import Transitions

# A log's blocks are empty, so the loop need not come round after every update.
UPDATES_AT_ONCE = 50


@dataclass(kw_only=True, slots=True)
class ConservativeQ(GradientQ):
    """Adds `penalty` times (the logsumexp of Q over the legal actions, less Q at the logged one).

    Q counts in typical rewards there, so that the penalty means the same in any unit.
    """

    log: Log
    penalty: NonNegative

    FACTORS = False

    def steps_wanted(self) -> int:
        return max(UPDATES_AT_ONCE, self.train_every)

    def build_reader(self) -> batches.Reader:
        require_plain(self.loss, "algo=cql")
        log, read = self.log, GradientQ.build_reader(self)
        loss = self.loss = _Conservative(self.loss, self.penalty, log.legal[log.moves])

        def noting_slots(slots: Array) -> Transitions:
            loss.slots = slots
            return read(slots)

        return noting_slots


class _Conservative(Loss):
    """`legal` has a row for each slot of the buffer, and `slots` are those of the present batch."""

    def __init__(self, plain: Loss, penalty: float, legal: Array) -> None:
        self.plain, self.penalty, self.legal = plain, penalty, legal
        self.calibrate = plain.calibrate  # type: ignore[method-assign]
        self.slots = np.zeros(0, np.int64)

    def __call__(self, outputs: Array, actions: Array, targets: Array, weights: Array) -> Fit:
        loss, gradient, q, errors, priorities = self.plain(outputs, actions, targets, weights)
        loss += add_conservative(
            outputs, actions, self.legal, self.slots, self.penalty, self.plain.unit, gradient
        )
        return loss, gradient, q, errors, priorities
