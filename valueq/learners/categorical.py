"""C51's loss (Bellemare et al. 2017), on a support that widens to hold the returns."""

from typing import Any

import numpy as np

from valueq.bellman import distributions
from valueq.bellman.distributions import Fit
from valueq.bellman.softmax import softmax
from valueq.bellman.targets import ENDLESS_FUTURE, future_steps
from valueq.compiled import Array
from valueq.errors import UsageError
from valueq.learners.losses import Atoms, Loss
from valueq.qfunctions import Trainable
from valueq.qfunctions.readout import Readout
from valueq.rewards import RewardSizes
from valueq.settings import Finite, Share

Support = tuple[float, float]
# More of the targets than this outside the support is worth a warning.
TOLERATED_OUTSIDE = 0.01
# A network relearns its distributions on a new support from this many batches of observations,
# until its Q-values are back to within this share of the distance between two atoms.
REFIT_BATCHES, REFIT_BATCH_SIZE, REFIT_LR, REFIT_EPOCHS, REFIT_ERROR = 16, 64, 2e-3, 60, 0.05


class Categorical(Loss):
    """The cross-entropy to the projected target. An end of the support that is not given follows
    the rewards."""

    STATE = ("readout", "fitted", "outside", "counted")

    def __init__(self, gamma: Share, atoms: Atoms, low: Finite | None, high: Finite | None) -> None:
        if low is not None and high is not None and low >= high:
            raise UsageError(f"loss.low must be below loss.high, not {low:g} and {high:g}.")
        # At least 2, because rewards can double before they next cause a calibration.
        self.future = min(max(future_steps(gamma), 2), ENDLESS_FUTURE)
        self.given = low, high
        self.readout = Readout(atoms=atoms, support=self._with_given_ends(-1.0, 1.0))
        self.fitted = False
        self.outside = self.counted = 0

    @property
    def support(self) -> Support:
        assert self.readout.support
        return self.readout.support

    def targets(
        self, reward: Array, discount: Array, picks: Array, outputs: Array, legal: Array
    ) -> Array:
        logits = outputs.reshape(*picks.shape, -1)
        targets, outside = distributions.categorical_targets(
            reward, discount, picks, logits, legal, *self.support
        )
        self.outside += outside
        self.counted += len(targets)
        return targets

    def __call__(self, outputs: Array, actions: Array, targets: Array, weights: Array) -> Fit:
        logits = outputs.reshape(len(outputs), -1, self.readout.atoms)
        loss, gradient, q, errors, divergences = distributions.categorical_loss(
            logits, actions, targets, weights, *self.support
        )
        return loss, gradient.reshape(outputs.shape), q, errors, divergences

    def calibrate(
        self, sizes: RewardSizes, least: float, nets: list[Trainable], obs: Array
    ) -> None:
        """Widens the support if the likely returns have outgrown it, and keeps each net's Q."""
        likely_cost, most_cost = self._returns(-sizes.lowest, sizes.mean_cost)
        likely_gain, most_gain = self._returns(max(sizes.highest, least), sizes.mean_gain)
        old = low, high = self.support
        if not self.fitted and (most_cost or most_gain):
            low, high, self.fitted = -most_cost, most_gain, True
            if self.given == (None, None):  # What was learned without any reward has no unit.
                old = -(least or sizes.typical), least or sizes.typical
        elif self.fitted:
            low = -most_cost if -likely_cost < low else low
            high = most_gain if likely_gain > high else high
        self.readout.support = self._with_given_ends(low, high)
        for net in nets if self.support != old else ():
            _refit(net, obs, self.readout, old, self.support)

    def conclusion(self) -> dict[str, Any]:
        share, (low, high) = self.outside / max(self.counted, 1), self.support
        if share <= TOLERATED_OUTSIDE:
            return {"support": [low, high]}
        warning = (
            f"{share:.0%} of the targets fell outside the value support [{low:g}, {high:g}] and "
            "were clipped. Widen it with loss.low and loss.high."
        )
        return {"support": [low, high], "warning": warning}

    def _returns(self, largest: float, mean: float) -> tuple[float, float]:
        """Returns what rewards of one sign are likely to add up to, and what to leave room for."""
        room = min(2 * max(largest, mean * self.future), largest * self.future)
        return min(max(2 * largest, mean * self.future), room), room

    def _with_given_ends(self, low: float, high: float) -> Support:
        (given_low, given_high), span = self.given, high - low
        low = low if given_low is None else given_low
        high = high if given_high is None else given_high
        if low < high:
            return low, high
        return (high - span, high) if given_low is None else (low, low + span)


def _refit(net: Trainable, obs: Array, readout: Readout, old: Support, new: Support) -> None:
    """Trains `net` to give, on the new support, the distributions that it gave on the old one."""
    atoms = readout.atoms
    positions = (np.linspace(*old, atoms) - new[0]) / (new[1] - new[0]) * (atoms - 1)
    projection = np.zeros((atoms, atoms))
    for position, row in zip(positions, projection, strict=True):
        distributions.project(position, 1.0, row)
    rows = np.linspace(0, len(obs) - 1, REFIT_BATCHES * REFIT_BATCH_SIZE).astype(int)
    batches = [obs[rows[first::REFIT_BATCHES]] for first in range(REFIT_BATCHES)]
    calm = net.noiseless()
    wanted = [softmax(calm.outputs(each).reshape(-1, atoms)) @ projection for each in batches]
    for epoch in range(REFIT_EPOCHS):
        error, lr = 0.0, REFIT_LR * (1 - epoch / REFIT_EPOCHS)
        for batch, masses in zip(batches, wanted, strict=True):
            excess = softmax(net.forward(batch).reshape(-1, atoms)) - masses
            gradient = (excess / len(excess)).astype(np.float32)
            net.backward(gradient.reshape(len(batch), -1))
            net.apply_gradient(lr)
            error += np.abs(excess @ np.arange(atoms)).mean() / REFIT_BATCHES
        if error <= REFIT_ERROR:
            break
