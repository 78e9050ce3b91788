"""The `loss` group: what the outputs stand for, their targets, and the distance between the two."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from valueq.bellman import distributions
from valueq.bellman.distributions import Fit
from valueq.bellman.losses import td_loss
from valueq.bellman.targets import ENDLESS_FUTURE, future_steps, td_targets
from valueq.compiled import Array
from valueq.errors import UsageError
from valueq.settings import Finite, NonNegative, Positive, Share
from valueq.transitions import Transitions
from valueq.values.readout import PLAIN, Readout

Atoms = Annotated[int, Meta(ge=2, le=4096, description="a whole number from 2 to 4096")]
# More of the targets than this outside the support is worth a warning.
TOLERATED_OUTSIDE = 0.01


class Loss:
    """By default an output is Q itself. A subclass gives `__call__`, or `per_sample` in torch."""

    STATE: tuple[str, ...] = ()
    readout = PLAIN

    def targets(self, batch: Transitions, picks: Array, next_outputs: Array) -> Array:
        return td_targets(batch.reward, batch.discount, picks, next_outputs, batch.next_legal)

    def __call__(self, outputs: Array, actions: Array, targets: Array, weights: Array) -> Fit:
        """The weighted mean loss, its gradient for `outputs`, Q(s, a), TD errors and priorities."""
        import torch

        with torch.enable_grad():
            tensor = torch.tensor(outputs, requires_grad=True)
            chosen = tensor[np.arange(len(actions)), actions.astype(np.int64)]
            each = self.per_sample(chosen, torch.tensor(targets, dtype=chosen.dtype))
            loss = (each * torch.tensor(weights)).mean()
            (gradient,) = torch.autograd.grad(loss, tensor)
        values = chosen.detach().double().numpy()
        return loss.item(), gradient.numpy(), values, targets - values, targets - values

    def per_sample(self, q: Any, targets: Any) -> Any:
        raise NotImplementedError

    def calibrate(self, experience: Transitions) -> None:
        """Adapts to the rewards seen so far."""

    def conclusion(self) -> dict[str, Any]:
        return {}


@dataclass
class Huber(Loss):
    """Half the squared TD error up to `delta`, in the environment's units, and linear beyond."""

    delta: Positive

    def __call__(self, outputs: Array, actions: Array, targets: Array, weights: Array) -> Fit:
        loss, gradient, values, errors = td_loss(outputs, actions, targets, weights, self.delta)
        return loss, gradient, values, errors, errors


def squared() -> Huber:
    return Huber(delta=math.inf)


class Categorical(Loss):
    """C51. An end of the support that is not given follows the rewards."""

    STATE = ("readout", "fitted", "outside", "counted")

    def __init__(self, gamma: Share, atoms: Atoms, low: Finite | None, high: Finite | None) -> None:
        if low is not None and high is not None and low >= high:
            raise UsageError(f"loss.low must be below loss.high, not {low:g} and {high:g}.")
        self.future = min(future_steps(gamma), ENDLESS_FUTURE)
        self.given = low, high
        self.readout = Readout(atoms=atoms)
        self._set_support(-1.0, 1.0)
        self.fitted = False
        self.outside = self.counted = 0

    def targets(self, batch: Transitions, picks: Array, next_outputs: Array) -> Array:
        logits = next_outputs.reshape(*picks.shape, -1)
        targets, outside = distributions.categorical_targets(
            batch.reward, batch.discount, picks, logits, batch.next_legal, *self._support()
        )
        self.outside += outside
        self.counted += len(targets)
        return targets

    def __call__(self, outputs: Array, actions: Array, targets: Array, weights: Array) -> Fit:
        logits = outputs.reshape(len(outputs), -1, self.readout.atoms)
        return distributions.categorical_loss(logits, actions, targets, weights, *self._support())

    def calibrate(self, experience: Transitions) -> None:
        """Moving the support changes what the logits mean, so only a clear outgrowing moves it."""
        low, high = -self._reach(-experience.reward), self._reach(experience.reward)
        old_low, old_high = self._support()
        outgrown = max(old_low - low, high - old_high) > (old_high - old_low) / 2
        if low < high and (outgrown or not self.fitted):
            self._set_support(low, high)
            self.fitted = True

    def conclusion(self) -> dict[str, Any]:
        share, (low, high) = self.outside / max(self.counted, 1), self._support()
        if share <= TOLERATED_OUTSIDE:
            return {"support": [low, high]}
        warning = (
            f"{share:.0%} of the targets fell outside the value support [{low:g}, {high:g}] and "
            "were clipped. Widen it with loss.low and loss.high."
        )
        return {"support": [low, high], "warning": warning}

    def _reach(self, rewards: Array) -> float:
        """Twice the likely return from the positive rewards, but no more than is possible."""
        gains = np.maximum(rewards, 0)
        likely = max(gains.max(), gains.mean() * self.future)
        return float(min(2 * likely, gains.max() * self.future))

    def _set_support(self, low: float, high: float) -> None:
        given_low, given_high = self.given
        span = high - low
        low, high = (
            low if given_low is None else given_low,
            high if given_high is None else given_high,
        )
        if low >= high:
            low, high = (high - span, high) if given_low is None else (low, low + span)
        self.readout.support = low, high

    def _support(self) -> tuple[float, float]:
        assert self.readout.support
        return self.readout.support


class Quantile(Loss):
    """QR-DQN, at the midpoints of `atoms` equal shares of probability."""

    def __init__(self, atoms: Atoms, kappa: NonNegative) -> None:
        self.readout = Readout(atoms=atoms)
        self.levels = (np.arange(atoms) + 0.5) / atoms
        self.kappa = kappa

    def targets(self, batch: Transitions, picks: Array, next_outputs: Array) -> Array:
        quantiles = next_outputs.reshape(*picks.shape, -1)
        return distributions.quantile_targets(
            batch.reward, batch.discount, picks, quantiles, batch.next_legal
        )

    def __call__(self, outputs: Array, actions: Array, targets: Array, weights: Array) -> Fit:
        quantiles = outputs.reshape(len(outputs), -1, len(self.levels))
        return distributions.quantile_loss(
            quantiles, actions, targets, weights, self.levels, self.kappa
        )


def require_plain(loss: Loss, method: str) -> None:
    if loss.readout != PLAIN:
        raise UsageError(
            f"{method} takes loss=squared or loss=huber. For this loss, use algo=ddqn."
        )
