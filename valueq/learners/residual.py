"""The residual gradient (Baird 1995): true gradient descent on the squared TD error."""

from dataclasses import dataclass

import numpy as np

from valueq.bellman.distributions import Fit
from valueq.bellman.losses import through_targets
from valueq.compiled import Array
from valueq.errors import UsageError
from valueq.learners.gradient import GradientQ
from valueq.learners.losses import require_plain
from valueq.transitions import Transitions
from valueq.values import Trainable


@dataclass(kw_only=True)
class ResidualQ(GradientQ):
    """It converges, but to a wrong answer where transitions are random."""

    def __post_init__(self) -> None:
        require_plain(self.loss, "The residual gradient")
        if self.target:
            raise UsageError("The residual gradient has no frozen target. Set target=none.")
        super().__post_init__()

    def reads_observations(self) -> bool:
        return True

    def fit(self, q: Trainable, batch: Transitions, targets: Array, weights: Array) -> Fit:
        both = q.forward(np.concatenate([batch.obs, batch.next_obs]))
        outputs, next_outputs = both[: len(targets)], both[len(targets) :]
        loss, gradient, *rest = self.loss(outputs, batch.action, targets, weights)
        next_gradient = through_targets(gradient, batch.discount, next_outputs, batch.next_legal)
        return loss, np.concatenate([gradient, next_gradient]), *rest  # type: ignore[return-value]
