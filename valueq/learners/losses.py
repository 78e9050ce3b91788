"""The `loss` group."""

import math
from dataclasses import dataclass
from typing import Protocol

from valueq.bellman.losses import td_loss
from valueq.compiled import Array
from valueq.settings import Positive


class Loss(Protocol):
    def __call__(
        self, outputs: Array, actions: Array, targets: Array, weights: Array
    ) -> tuple[float, Array, Array, Array]:
        """The weighted mean loss, its gradient for `outputs`, Q(s, a) and the TD errors."""


@dataclass
class Huber:
    """Half the squared TD error up to `delta`, in the environment's units, and linear beyond."""

    delta: Positive

    def __call__(
        self, outputs: Array, actions: Array, targets: Array, weights: Array
    ) -> tuple[float, Array, Array, Array]:
        return td_loss(outputs, actions, targets, weights, self.delta)


def squared() -> Huber:
    return Huber(delta=math.inf)
