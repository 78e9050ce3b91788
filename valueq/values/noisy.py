"""Noisy layers (Fortunato et al. 2018), as a layer around either engine."""

import math
from typing import Any, Self

import numpy as np
import torch

from valueq.compiled import Array
from valueq.transitions import Transitions
from valueq.values import Saved
from valueq.values.engine import Engine, view_in
from valueq.values.network import LINEAR_LAYERS
from valueq.values.optimizer import adam_for

INITIAL_DEVIATION = 0.5


class Noisy:
    """Each linear layer's weights are mean + deviation * noise, with factorized Gaussian noise.

    `live` is a plain network that holds the sum. Its gradient is the mean's, and times the noise
    it is the deviation's. The noise is redrawn after each update, and a target's on each use.
    """

    STATE = ("mean", "live", "deviation", "noise", "adam", "rng")

    def __init__(self, mean: Engine, rng: np.random.Generator, is_target: bool = False) -> None:
        self.mean, self.live = mean, mean.copy()
        self.rng = rng
        self.is_target = is_target
        self.deviation, self.noise = torch.zeros_like(mean.weights), torch.zeros_like(mean.weights)
        self.gradient = torch.zeros_like(mean.gradient)
        self.adam = adam_for(self.deviation, self.gradient)
        layers: list[Any] = [
            each for each in mean.network.layers if isinstance(each, LINEAR_LAYERS)
        ]
        layers = [layer for layer in layers if layer.bias is not None]
        sizes = [size for layer in layers for size in (layer.bias.numel(), layer.weight.shape[-1])]
        self._factors = mean.weights.new_zeros(sum(sizes))
        factors, self._products = iter(self._factors.split(sizes)), []
        for layer in layers:
            outputs, inputs = next(factors).view(layer.bias.shape), next(factors)
            weight, bias = view_in(self.noise, layer.weight), view_in(self.noise, layer.bias)
            self._products.append((outputs[..., None], inputs, weight, outputs, bias))
            for part in (layer.weight, layer.bias):
                view_in(self.deviation, part).fill_(INITIAL_DEVIATION / math.sqrt(len(inputs)))
        self.redraw()

    def redraw(self) -> None:
        draws = self.rng.standard_normal(len(self._factors), np.float32)
        self._factors.copy_(torch.from_numpy(np.copysign(np.sqrt(np.abs(draws)), draws)))
        for column, row, weight, outputs, bias in self._products:
            torch.mul(column, row, out=weight)
            bias.copy_(outputs)
        torch.addcmul(self.mean.weights, self.deviation, self.noise, out=self.live.weights)

    def outputs(self, obs: Array) -> Array:
        if self.is_target:
            self.redraw()
        return self.live.outputs(obs)

    def values(self, obs: Array) -> Array:
        return self.live.readout.values(self.outputs(obs))

    def forward(self, obs: Array) -> Array:
        return self.live.forward(obs)

    def absorb(self, gradient: Array, lr: float, max_norm: float) -> None:
        live, trained = self.live, len(self.gradient)
        live.backward(gradient)
        self.mean.gradient.copy_(live.gradient)
        self.mean.weights[trained:] = live.weights[trained:]  # Such as batch norm's statistics.
        torch.mul(live.gradient, self.noise[:trained], out=self.gradient)
        self.mean.adam.step(lr, max_norm)
        self.adam.step(lr, max_norm)
        self.redraw()

    def copy(self) -> Self:
        twin = type(self)(self.mean.copy(), self.rng.spawn(1)[0], is_target=True)
        twin.move_towards(self, 1.0)
        return twin

    def move_towards(self, other: Self, share: float) -> None:
        self.mean.move_towards(other.mean, share)
        self.adam.mix(other.adam, share)

    def calibrate(self, experience: Transitions, least_reward: float = 0.0) -> None:
        self.mean.calibrate(experience, least_reward)
        self.redraw()

    def noiseless(self) -> Engine:
        return self.mean

    def saved(self) -> Saved:
        return self.mean.saved()
