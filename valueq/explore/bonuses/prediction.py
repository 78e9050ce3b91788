"""Novelty as the error of a network that learns from each transition once, as it arrives."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
import torch
from gymnasium.spaces import Box

from valueq.bellman.softmax import softmax
from valueq.compiled import Array, kernel, kernel_in_place
from valueq.explore.bonuses import Novelty
from valueq.explore.bonuses.whitening import Columns, Pixels
from valueq.machine import Compute
from valueq.nets import scaling
from valueq.nets.engines.base import Engine
from valueq.nets.neural import Neural
from valueq.settings import Positive, Share, Size, Widths
from valueq.spaces import Spaces
from valueq.transitions import Transitions

# The entries of `moments`: the returns' count, their mean, and their sum of squares about it.
COUNT, MEAN, SQUARES = range(3)
# About how many errors count as recent, and the novelty of one whose root is twice their mean.
RECENT_ERRORS, RECENT_GAIN = 500, 0.1
# With more of the prize than this, the bonus keeps outbidding a reward that has been found.
RECENT_SHARE = 0.2


@dataclass
class Prediction(Novelty):
    """Novelty is a prediction error, normalized in one of two ways.

    By `returns`, it is divided by the running deviation of its discounted sums (Burda et al. 2018).
    Those run over time, one for each parallel environment, and past episodes' ends.

    By `recent` errors, it is how far its root lies above or below the mean of those lately paid
    for. That neither fades as the predictor learns, nor pays the agent for avoiding the goal.
    """

    rng: np.random.Generator
    compute: Compute
    copies: int
    gamma: Share
    hidden: Widths
    width: Size
    lr: Positive
    batch_size: Size
    normalize: Literal["returns", "recent"] = "returns"

    STATE = (*Novelty.STATE, "nets", "records", "waiting", "returns", "moments", "scaled",
             "pixels", "columns", "mean_root")  # fmt: skip

    def __post_init__(self) -> None:
        super().__post_init__()
        self.queue = Transitions.zeros(max(self.batch_size, scaling.FEWEST_SAMPLES), self.spaces)
        self.records, self.waiting = self.queue.records, 0
        self.returns = np.zeros(self.copies)
        self.moments = np.zeros(3)
        self.share_of_prize = RECENT_SHARE if self.normalize == "recent" else 1.0
        self.mean_root = 0.0  # The mean root of the recent errors.
        self.scaled = False
        self.pixels, self.columns = Pixels(self.spaces), Columns(self.spaces.observations)
        self.nets: list[Engine] = []
        self._observers: list[Engine] = []  # Those of `nets` that take observations.

    @abstractmethod
    def errors(self, batch: Transitions) -> Array:
        """Returns the error of each transition."""

    @abstractmethod
    def train(self, batch: Transitions) -> Array:
        """Takes one gradient step, and returns the errors from before it."""

    def network(
        self, outputs: int, inputs: int | None = None, input_gradient: bool = False
    ) -> Engine:
        """Builds a network on whitened observations, or on `inputs` plain numbers."""
        spaces = self.pixels.spaces
        if inputs:
            numbers = Box(-np.inf, np.inf, (inputs,))
            spaces = Spaces(numbers, spaces.actions)
        neural = Neural(spaces, self.rng, self.compute, self.hidden)
        net = neural.build_engine(outputs=outputs, input_gradient=input_gradient)
        if spaces.observations.images:
            _keep_signal(net.network)
        self.nets.append(net)
        self._observers += [] if inputs else [net]
        return net

    def learn(self, block: Transitions) -> None:
        rows = block.bytes
        while len(rows):
            size = self.batch_size if self.scaled else len(self.queue)
            taken, rows = rows[: size - self.waiting], rows[size - self.waiting :]
            self.queue.bytes[self.waiting : self.waiting + len(taken)] = taken
            self.waiting = (self.waiting + len(taken)) % size
            if not self.waiting:
                self._learn_from(self.queue[:size])
        self._rescale(block)

    def novelty(self, batch: Transitions) -> Array:
        count, _, squares = self.moments
        if not squares:
            return np.zeros(len(batch))
        if self.normalize == "returns":
            return self.errors(batch) / math.sqrt(squares / count)
        roots = np.sqrt(self.errors(batch))
        share = min(len(roots) / RECENT_ERRORS, 1) if self.mean_root else 1
        self.mean_root += share * (float(roots.mean()) - self.mean_root)
        return RECENT_GAIN * (roots / self.mean_root - 1) if self.mean_root else roots

    def _learn_from(self, batch: Transitions) -> None:
        if not self.scaled:
            observations = self.spaces.observations
            for net in self._observers:
                net.network.fit_inputs(batch.next_obs, observations)
            columns = observations.columns(batch.next_obs)
            self.columns.fit(*scaling.input_scales(columns, observations))
            self.scaled = True
        self._rescale(batch)
        self.pixels.update(batch.next_obs)
        _track_returns(self.returns, self.moments, self.gamma, batch.env_index, self.train(batch))

    def _rescale(self, batch: Transitions) -> None:
        if outgrown := self.columns.outgrown(batch.next_obs):
            for net in self._observers:
                net.network.inputs.set_spreads(*outgrown)


@dataclass
class RND(Prediction):
    """Random network distillation (Burda et al. 2018): a predictor's error against a fixed random
    network."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.fixed, self.predictor = self.network(self.width), self.network(self.width)

    def errors(self, batch: Transitions) -> Array:
        obs = self.pixels.whiten(batch.next_obs)
        return _mean_square(self.predictor.outputs(obs), self.fixed.outputs(obs))

    def train(self, batch: Transitions) -> Array:
        obs = self.pixels.whiten(batch.next_obs)
        predicted, wanted = self.predictor.forward(obs), self.fixed.outputs(obs)
        self.predictor.backward((predicted - wanted) / len(batch))
        self.predictor.apply_gradient(self.lr)
        return _mean_square(predicted, wanted)


@dataclass
class ICM(Prediction):
    """The intrinsic curiosity module (Pathak et al. 2017): a forward model's error, in features
    that an inverse model shapes to tell which action was taken. Only that loss trains them."""

    def __post_init__(self) -> None:
        super().__post_init__()
        actions = self.spaces.actions.count
        self.encoder = self.network(self.width)
        self.inverse = self.network(actions, 2 * self.width, input_gradient=True)
        self.forward_model = self.network(self.width, self.width + actions)

    def errors(self, batch: Transitions) -> Array:
        here = self.encoder.outputs(self.pixels.whiten(batch.obs))
        there = self.encoder.outputs(self.pixels.whiten(batch.next_obs))
        return _mean_square(self.forward_model.outputs(self._with_actions(here, batch)), there)

    def train(self, batch: Transitions) -> Array:
        count = len(batch)
        obs = self.pixels.whiten(np.concatenate([batch.obs, batch.next_obs]))
        here, there = np.split(self.encoder.forward(obs), 2)
        grad = self.inverse.forward(np.hstack([here, there]))
        for first, end in pairwise(self.spaces.actions.heads):
            grad[:, first:end] = softmax(np.ascontiguousarray(grad[:, first:end]))
        grad[self._taken(batch)] -= 1
        self.inverse.backward(grad / count)
        self.inverse.apply_gradient(self.lr)
        self.encoder.backward(np.vstack(np.hsplit(self.inverse.input_gradient(), 2)))
        self.encoder.apply_gradient(self.lr)
        predicted = self.forward_model.forward(self._with_actions(here, batch))
        self.forward_model.backward((predicted - there) / count)
        self.forward_model.apply_gradient(self.lr)
        return _mean_square(predicted, there)

    def _with_actions(self, features: Array, batch: Transitions) -> Array:
        inputs = np.zeros((len(features), self.width + self.spaces.actions.count), np.float32)
        inputs[:, : self.width] = features
        inputs[:, self.width :][self._taken(batch)] = 1
        return inputs

    def _taken(self, batch: Transitions) -> tuple[Array, Array]:
        """Returns the index, into an array of (rows, actions), of the actions that were taken."""
        return np.arange(len(batch))[:, None], self.spaces.actions.outputs_of(batch.action)


@torch.no_grad()
def _keep_signal(network: torch.nn.Module) -> None:
    """Widens torch's initial weights to He's, and drops the biases. Otherwise the image fades at
    each layer of a deep stack, and the outputs are all but the same for every observation."""
    for weight in network.parameters():
        weight.mul_(math.sqrt(6) if weight.ndim > 1 else 0)


@kernel
def _mean_square(one: Array, other: Array) -> Array:
    means = np.zeros(len(one))
    for row in range(len(one)):
        for column in range(one.shape[1]):
            means[row] += (one[row, column] - other[row, column]) ** 2 / one.shape[1]
    return means


@kernel_in_place
def _track_returns(
    returns: Array, moments: Array, gamma: float, env_index: Array, errors: Array
) -> None:
    """Adds each step's discounted sum of errors to `moments`, by Welford's method."""
    for row in range(len(errors)):
        returns[env_index[row]] = value = gamma * returns[env_index[row]] + errors[row]
        moments[COUNT] += 1
        deviation = value - moments[MEAN]
        moments[MEAN] += deviation / moments[COUNT]
        moments[SQUARES] += deviation * (value - moments[MEAN])
