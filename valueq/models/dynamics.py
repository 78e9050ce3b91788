"""A neural model of what follows an action."""

import math
from dataclasses import dataclass

import numpy as np

from valueq.compiled import Array
from valueq.errors import RunError, UsageError
from valueq.machine import Compute
from valueq.settings import Positive, Share, Widths
from valueq.spaces import Spaces
from valueq.transitions import Transitions
from valueq.values import scaling
from valueq.values.neural import Neural

VARIANCE_MEMORY = 0.99


@dataclass
class Dynamics:
    """For each action it predicts the reward and the change of each quantity, as Gaussians; the
    end of the bootstrap and each action's legality, as coin flips; and each class, as a softmax."""

    spaces: Spaces
    rng: np.random.Generator
    compute: Compute
    gamma: Share
    hidden: Widths
    lr: Positive

    STATE = ("net", "rng", "spread", "variance", "loss")

    def __post_init__(self) -> None:
        observations, actions = self.spaces.observations, self.spaces.actions.count
        if observations.images:
            raise UsageError("The neural model does not predict images. Use algo=ddqn.")
        self.quantities = np.flatnonzero(observations.classes == 0)
        self.gaussian = slice(1 + len(self.quantities))
        self.coins = slice(self.gaussian.stop, self.gaussian.stop + 1 + actions)
        self.width, self.classes = self.coins.stop, {}
        for column in np.flatnonzero(observations.classes):
            self.classes[column] = slice(self.width, self.width + observations.classes[column])
            self.width = self.classes[column].stop
        neural = Neural(self.spaces, self.rng, self.compute, self.hidden)
        self.net = neural.build_engine(outputs=actions * self.width)
        self.spread, self.variance = np.zeros(self.gaussian.stop), np.ones(self.gaussian.stop)
        self.loss = 0.0

    def calibrate(self, experience: Transitions) -> None:
        if len(experience) >= scaling.FEWEST_SAMPLES:
            self.net.network.fit_inputs(experience.obs, self.spaces.observations)
        size = np.sqrt(np.square(self._changes(experience)).mean(axis=0))
        self.spread[:] = np.where(self.spread > 0, self.spread, size)

    def learn(self, batch: Transitions, share_left: float) -> None:
        """One step of maximum likelihood, in which every prediction's gradient is its error."""
        rows = np.arange(len(batch))
        outputs = self.net.forward(batch.obs).reshape(len(batch), -1, self.width)
        errors = outputs[rows, batch.action]
        errors[:, self.gaussian] -= self._changes(batch) / np.where(self.spread > 0, self.spread, 1)
        flips = np.column_stack([batch.discount == 0, batch.next_legal])
        errors[:, self.coins] = _sigmoid(errors[:, self.coins]) - flips
        for column, logits in self.classes.items():
            errors[:, logits] = _softmax(errors[:, logits])
            errors[rows, logits.start + batch.next_obs[:, column].astype(int)] -= 1
        squares = np.square(errors).mean(axis=0)
        self.loss = float(squares.sum())
        if not math.isfinite(self.loss):
            raise RunError(f"the model's loss is {self.loss}")
        self.variance += (1 - VARIANCE_MEMORY) * (squares[self.gaussian] - self.variance)
        gradient = np.zeros_like(outputs)
        gradient[rows, batch.action] = errors / len(batch)
        self.net.absorb(gradient.reshape(len(batch), -1), self.lr * share_left, math.inf)

    def imagine(self, batch: Transitions) -> None:
        """Replaces each transition's outcome by a draw from the model."""
        rows, rng = np.arange(len(batch)), self.rng
        outputs = self.net.outputs(batch.obs).reshape(len(batch), -1, self.width)[
            rows, batch.action
        ]
        noise = rng.standard_normal((len(batch), len(self.spread))) * np.sqrt(self.variance)
        changes = (outputs[:, self.gaussian] + noise) * self.spread
        batch.reward[:] = changes[:, 0]
        batch.next_obs[:, self.quantities] = batch.obs[:, self.quantities] + changes[:, 1:]
        coins = outputs[:, self.coins]
        batch.discount[:] = self.gamma * (rng.random(len(batch)) >= _sigmoid(coins[:, 0]))
        batch.next_legal[:] = coins[:, 1:] > 0
        for column, logits in self.classes.items():
            noisy = outputs[:, logits] + rng.gumbel(size=outputs[:, logits].shape)
            batch.next_obs[:, column] = noisy.argmax(axis=1)

    def _changes(self, batch: Transitions) -> Array:
        return np.column_stack([batch.reward, (batch.next_obs - batch.obs)[:, self.quantities]])


def _sigmoid(logits: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def _softmax(logits: Array) -> Array:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)
