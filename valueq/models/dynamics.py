"""A neural model of what follows an action."""

import math
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Discrete, Tuple

from valueq.bellman.softmax import softmax
from valueq.compiled import Array, kernel_in_place
from valueq.errors import RunError, UsageError
from valueq.machine import Compute
from valueq.nets import scaling
from valueq.nets.neural import Neural
from valueq.settings import Positive, Share, Widths
from valueq.spaces import Spaces
from valueq.transitions import Transitions

VARIANCE_MEMORY = 0.99


@dataclass
class Dynamics:
    """From (s, a) it predicts the reward and the change of each quantity, as Gaussians; the end of
    the bootstrap and each action's legality, as coin flips; and each class, as a softmax.

    Its outputs come in that order.
    """

    spaces: Spaces
    rng: np.random.Generator
    compute: Compute
    gamma: Share
    hidden: Widths
    lr: Positive

    STATE = ("net", "rng", "spread", "variance", "loss")

    def __post_init__(self) -> None:
        observations, actions = self.spaces.observations, self.spaces.actions
        if observations.images:
            raise UsageError("The neural model does not predict images. Use algo=ddqn.")
        self.quantities = np.flatnonzero(observations.classes == 0)
        gaussians = 1 + len(self.quantities)
        width, self.classes = gaussians + 1 + actions.count, {}
        for column in np.flatnonzero(observations.classes):
            self.classes[column] = slice(width, width + observations.classes[column])
            width = self.classes[column].stop
        extras = [
            Discrete(size) for size in (observations.horizon, *np.diff(actions.heads)) if size
        ]
        self.pairs = Spaces(Tuple([observations.space, *extras]), actions)
        neural = Neural(self.pairs, self.rng, self.compute, self.hidden)
        self.net = neural.build_engine(outputs=width)
        self.spread, self.variance = np.zeros(gaussians), np.ones(gaussians)
        self.loss = 0.0

    def calibrate(self, experience: Transitions) -> None:
        if len(experience) >= scaling.FEWEST_SAMPLES:
            self.net.network.fit_inputs(_pairs(experience), self.pairs.observations)
        changes = (experience.next_obs - experience.obs)[:, self.quantities]
        size = np.sqrt(np.square(np.column_stack([experience.reward, changes])).mean(axis=0))
        self.spread[:] = np.where(self.spread > 0, self.spread, size)

    def learn(self, batch: Transitions, share_left: float) -> None:
        """Takes one maximum-likelihood step, in which each prediction's gradient is its error."""
        errors = self.net.forward(_pairs(batch))
        for column, logits in self.classes.items():
            errors[:, logits] = softmax(errors[:, logits].copy())
            errors[np.arange(len(batch)), logits.start + batch.next_obs[:, column].astype(int)] -= 1
        _subtract_outcomes(errors, self.quantities, self.spread, self.variance, *_outcomes(batch))
        self.loss = float(np.vdot(errors, errors)) / len(batch)
        if not math.isfinite(self.loss):
            raise RunError(f"the model's loss is {self.loss}")
        self.net.backward(errors / len(batch))
        self.net.apply_gradient(self.lr * share_left)

    def imagine(self, batch: Transitions) -> None:
        """Replaces each transition's outcome by a draw from the model."""
        outputs, rng = self.net.outputs(_pairs(batch)), self.rng
        normals = rng.standard_normal((len(batch), len(self.spread)))
        logistics = rng.logistic(size=len(batch))
        _draw_outcomes(outputs, self.quantities, self.spread, np.sqrt(self.variance), self.gamma,
                       normals, logistics, *_outcomes(batch))  # fmt: skip
        for column, logits in self.classes.items():
            noisy = outputs[:, logits] + rng.gumbel(size=outputs[:, logits].shape)
            batch.next_obs[:, column] = noisy.argmax(axis=1)

    def report(self) -> dict[str, float]:
        return {"train/model_error": self.loss}


def _pairs(batch: Transitions) -> Array:
    return np.hstack([batch.obs, batch.action.reshape(len(batch), -1)], dtype=np.float32)


def _outcomes(batch: Transitions) -> tuple[Array, Array, Array, Array, Array]:
    return batch.obs, batch.reward, batch.discount, batch.next_obs, batch.next_legal


@kernel_in_place
def _subtract_outcomes(
    outputs: Array,
    quantities: Array,
    spread: Array,
    variance: Array,
    obs: Array,
    reward: Array,
    discount: Array,
    next_obs: Array,
    next_legal: Array,
) -> None:
    """Turns the Gaussians and the coins into their errors, and updates the former's `variance`."""
    coins, rate = len(spread), (1 - VARIANCE_MEMORY) / len(outputs)
    for gaussian in range(coins):
        variance[gaussian] *= VARIANCE_MEMORY
    for row in range(len(outputs)):
        for gaussian in range(coins):
            column = quantities[gaussian - 1] if gaussian else 0
            change = next_obs[row, column] - obs[row, column] if gaussian else reward[row]
            outputs[row, gaussian] -= change / (spread[gaussian] or 1.0)
            variance[gaussian] += rate * outputs[row, gaussian] ** 2
        for coin in range(1 + next_legal.shape[1]):
            heads = next_legal[row, coin - 1] if coin else discount[row] == 0
            outputs[row, coins + coin] = 1 / (1 + np.exp(-outputs[row, coins + coin])) - heads


@kernel_in_place
def _draw_outcomes(
    outputs: Array,
    quantities: Array,
    spread: Array,
    deviation: Array,
    gamma: float,
    normals: Array,
    logistics: Array,
    obs: Array,
    reward: Array,
    discount: Array,
    next_obs: Array,
    next_legal: Array,
) -> None:
    coins = len(spread)
    for row in range(len(outputs)):
        for gaussian in range(coins):
            noise = normals[row, gaussian] * deviation[gaussian]
            change = (outputs[row, gaussian] + noise) * spread[gaussian]
            if gaussian:
                column = quantities[gaussian - 1]
                next_obs[row, column] = obs[row, column] + change
            else:
                reward[row] = change
        discount[row] = 0.0 if outputs[row, coins] > logistics[row] else gamma
        for action in range(next_legal.shape[1]):
            next_legal[row, action] = outputs[row, coins + 1 + action] > 0
