"""Novelty as the error of a network that learns from each transition once, as it arrives."""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box

from valueq.bellman.softmax import softmax
from valueq.compiled import Array, kernel
from valueq.explore.bonuses import Novelty
from valueq.machine import Compute
from valueq.settings import Positive, Share, Size, Widths
from valueq.spaces import Spaces
from valueq.transitions import Transitions
from valueq.values import scaling
from valueq.values.engine import Engine
from valueq.values.neural import Neural


@dataclass
class Prediction(Novelty):
    """The error is divided by the running deviation of its discounted sums (Burda et al. 2018).

    Those sums run over time, one for each copy of the environment, and past episodes' ends.
    """

    rng: np.random.Generator
    compute: Compute
    copies: int
    gamma: Share
    hidden: Widths
    width: Size
    lr: Positive
    batch_size: Size

    STATE = (*Novelty.STATE, "nets", "records", "waiting", "returns", "moments", "scaled")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.queue = Transitions.zeros(max(self.batch_size, scaling.FEWEST_SAMPLES), self.spaces)
        self.records, self.waiting = self.queue.records, 0
        self.returns = np.zeros(self.copies)
        self.moments = np.zeros(3)  # Of the returns: their count, mean and sum of squares about it.
        self.scaled = False
        self.nets: list[Engine] = []

    @abstractmethod
    def errors(self, batch: Transitions) -> Array: ...

    @abstractmethod
    def train(self, batch: Transitions) -> Array:
        """One step. Returns the errors from before it."""

    def network(
        self, outputs: int, inputs: int | None = None, input_gradient: bool = False
    ) -> Engine:
        """On observations, or on `inputs` plain numbers."""
        spaces = self.spaces
        if inputs:
            spaces = Spaces(
                Box(-np.inf, np.inf, (inputs,)), spaces.actions.space, spaces.actions.bins
            )
        neural = Neural(spaces, self.rng, self.compute, self.hidden)
        self.nets.append(neural.build_engine(outputs=outputs, input_gradient=input_gradient))
        return self.nets[-1]

    def learn(self, block: Transitions) -> None:
        rows = block.bytes
        while len(rows):
            size = self.batch_size if self.scaled else len(self.queue)
            taken, rows = rows[: size - self.waiting], rows[size - self.waiting :]
            self.queue.bytes[self.waiting : self.waiting + len(taken)] = taken
            self.waiting = (self.waiting + len(taken)) % size
            if not self.waiting:
                self._learn_from(self.queue[:size])

    def novelty(self, batch: Transitions) -> Array:
        count, _, squares = self.moments
        return self.errors(batch) / math.sqrt(squares / count) if squares else np.zeros(len(batch))

    def _learn_from(self, batch: Transitions) -> None:
        if not self.scaled:
            for net in self.nets:
                if net.neural.spaces is self.spaces:
                    net.network.fit_inputs(batch.next_obs, self.spaces.observations)
            self.scaled = True
        _track_returns(self.returns, self.moments, self.gamma, batch.copy, self.train(batch))


@dataclass
class Distillation(Prediction):
    """RND (Burda et al. 2018): a predictor's error against a fixed random network."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.fixed, self.predictor = self.network(self.width), self.network(self.width)

    def errors(self, batch: Transitions) -> Array:
        return _mean_square(
            self.predictor.outputs(batch.next_obs), self.fixed.outputs(batch.next_obs)
        )

    def train(self, batch: Transitions) -> Array:
        predicted, wanted = (
            self.predictor.forward(batch.next_obs),
            self.fixed.outputs(batch.next_obs),
        )
        self.predictor.absorb((predicted - wanted) / len(batch), self.lr, math.inf)
        return _mean_square(predicted, wanted)


@dataclass
class Curiosity(Prediction):
    """ICM (Pathak et al. 2017): a forward model's error, in features that an inverse model shapes
    to tell which action was taken. Only the inverse model's loss trains the features."""

    def __post_init__(self) -> None:
        super().__post_init__()
        actions = self.spaces.actions.count
        self.encoder = self.network(self.width)
        self.inverse = self.network(actions, 2 * self.width, input_gradient=True)
        self.ahead = self.network(self.width, self.width + actions)

    def errors(self, batch: Transitions) -> Array:
        here, there = self.encoder.outputs(batch.obs), self.encoder.outputs(batch.next_obs)
        return _mean_square(self.ahead.outputs(self._with_actions(here, batch)), there)

    def train(self, batch: Transitions) -> Array:
        count = len(batch)
        here, there = np.split(self.encoder.forward(np.concatenate([batch.obs, batch.next_obs])), 2)
        slopes = softmax(self.inverse.forward(np.hstack([here, there]))).astype(np.float32)
        slopes[np.arange(count), batch.action] -= 1
        self.inverse.absorb(slopes / count, self.lr, math.inf)
        self.encoder.absorb(
            np.vstack(np.hsplit(self.inverse.input_gradient(), 2)), self.lr, math.inf
        )
        predicted = self.ahead.forward(self._with_actions(here, batch))
        self.ahead.absorb((predicted - there) / count, self.lr, math.inf)
        return _mean_square(predicted, there)

    def _with_actions(self, features: Array, batch: Transitions) -> Array:
        inputs = np.zeros((len(features), self.width + self.spaces.actions.count), np.float32)
        inputs[:, : self.width] = features
        inputs[np.arange(len(features)), self.width + batch.action] = 1
        return inputs


@kernel
def _mean_square(one: Array, other: Array) -> Array:
    means = np.zeros(len(one))
    for row in range(len(one)):
        for column in range(one.shape[1]):
            means[row] += (one[row, column] - other[row, column]) ** 2 / one.shape[1]
    return means


@kernel
def _track_returns(
    returns: Array, moments: Array, gamma: float, copies: Array, errors: Array
) -> None:
    """Welford's update, for each step's discounted sum."""
    for row in range(len(errors)):
        returns[copies[row]] = value = gamma * returns[copies[row]] + errors[row]
        moments[0] += 1
        deviation = value - moments[1]
        moments[1] += deviation / moments[0]
        moments[2] += deviation * (value - moments[1])
