"""The `loss` group: what the outputs stand for, their targets, and the distance between the two."""

import math
from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from valueq.bellman import distributions
from valueq.bellman.distributions import Fit
from valueq.bellman.losses import td_loss
from valueq.bellman.targets import td_targets
from valueq.compiled import Array
from valueq.errors import UsageError
from valueq.qfunctions import Trainable
from valueq.qfunctions.readout import PLAIN, Readout
from valueq.rewards import RewardSizes
from valueq.settings import NonNegative, Positive

Atoms = Annotated[int, Meta(ge=2, le=4096, description="a whole number from 2 to 4096")]


class Loss:
    """By default an output is Q itself. A subclass gives `__call__`, or `per_sample` in torch."""

    STATE: tuple[str, ...] = ("unit",)
    readout = PLAIN
    unit = 1.0  # The size of a typical reward. Priorities are measured in it.

    # From (reward, discount, picks, next outputs, next legal) to what the outputs regress onto.
    targets: Callable[[Array, Array, Array, Array, Array], Array] = staticmethod(td_targets)

    def __call__(self, outputs: Array, actions: Array, targets: Array, weights: Array) -> Fit:
        """Returns the weighted mean loss, its gradient for `outputs`, and for each row Q(s, a),
        the TD error and the priority."""
        import torch

        with torch.enable_grad():
            tensor = torch.tensor(outputs, requires_grad=True)
            chosen = tensor[np.arange(len(actions)), actions.astype(np.int64)]
            each = self.per_sample(chosen, torch.tensor(targets, dtype=chosen.dtype))
            loss = (each * torch.tensor(weights)).mean()
            (gradient,) = torch.autograd.grad(loss, tensor)
        q = chosen.detach().double().numpy()
        return loss.item(), gradient.numpy(), q, targets - q, (targets - q) / self.unit

    def per_sample(self, q: Any, targets: Any) -> Any:
        """Returns each row's loss, from torch tensors of Q(s, a) and of its targets."""
        raise NotImplementedError

    def calibrate(
        self, sizes: RewardSizes, least: float, nets: list[Trainable], obs: Array
    ) -> None:
        """Adapts to the rewards seen so far, and to a bonus of size `least`.

        If that changes what outputs mean, `nets` must be made to keep their values at `obs`.
        """
        self.unit = sizes.typical

    def conclusion(self) -> dict[str, Any]:
        """Returns entries for result.json."""
        return {}


class Huber(Loss):
    """Half the squared TD error up to `delta`, and linear beyond. `auto` is a typical reward."""

    def __init__(self, delta: Positive | Literal["auto"]) -> None:
        self.delta = None if isinstance(delta, str) else delta

    def __call__(self, outputs: Array, actions: Array, targets: Array, weights: Array) -> Fit:
        delta = self.delta or self.unit
        loss, gradient, q, errors = td_loss(outputs, actions, targets, weights, delta)
        return loss, gradient, q, errors, errors if self.unit == 1 else errors / self.unit


def squared() -> Huber:
    """Returns the loss that is half the squared TD error."""
    return Huber(delta=math.inf)


class Quantile(Loss):
    """QR-DQN's loss, at the midpoints of `atoms` equal shares of probability."""

    def __init__(self, atoms: Atoms, kappa: NonNegative | Literal["auto"]) -> None:
        self.readout = Readout(atoms=atoms)
        self.levels = (np.arange(atoms) + 0.5) / atoms
        self.kappa = kappa

    def targets(
        self, reward: Array, discount: Array, picks: Array, outputs: Array, legal: Array
    ) -> Array:
        quantiles = outputs.reshape(*picks.shape, -1)
        return distributions.quantile_targets(reward, discount, picks, quantiles, legal)

    def __call__(self, outputs: Array, actions: Array, targets: Array, weights: Array) -> Fit:
        quantiles = outputs.reshape(len(outputs), -1, len(self.levels))
        kappa = self.unit if isinstance(self.kappa, str) else self.kappa
        loss, gradient, q, errors, losses = distributions.quantile_loss(
            quantiles, actions, targets, weights, self.levels, kappa
        )
        if not kappa:  # Networks expect a loss in squared rewards, and the absolute error is not.
            gradient, losses = gradient * self.unit, losses * self.unit
        return loss, gradient.reshape(outputs.shape), q, errors, losses / self.unit**2


def require_plain(loss: Loss, method: str) -> None:
    if loss.readout != PLAIN:
        raise UsageError(
            f"{method} takes loss=squared or loss=huber. For this loss, use algo=ddqn with "
            "backup=greedy."
        )
