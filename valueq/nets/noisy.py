"""Noisy layers (Fortunato et al. 2018), as a layer around either engine."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from valueq.compiled import Array, kernel_vectorized_in_place
from valueq.nets import optimizer
from valueq.nets.engines.base import Engine, view_in
from valueq.nets.modules import trains_weight_and_bias
from valueq.nets.network import LINEAR_LAYERS
from valueq.qfunctions import Saved
from valueq.transitions import Transitions

INITIAL_DEVIATION = 0.5


class Block(NamedTuple):
    """A noisy layer's place among the flat weights, and its size."""

    weight_at: int
    bias_at: int
    outputs: int
    inputs: int


class Noisy:
    """Each linear layer's weights are mean + deviation * noise, with factorized Gaussian noise.

    `live` is a plain network that holds the sum. Its gradient is the mean's, and times the noise
    it is the deviation's. The noise is redrawn after each update, and a target's on each use.
    Layers that are frozen, have no bias or lie within a user's own module get no noise.
    """

    STATE = ("mean", "live", "deviation", "noise", "adam", "rng")

    def __init__(self, mean: Engine, rng: np.random.Generator, is_target: bool = False) -> None:
        self.mean, self.live = mean, mean.copy()
        self.rng = rng
        self.is_target = is_target
        self.deviation, self.noise = torch.zeros_like(mean.weights), torch.zeros_like(mean.weights)
        self.gradient = torch.zeros_like(mean.gradient)
        self.adam = optimizer.Adam(self.deviation, self.gradient, mean.design.adam_epsilon)
        layers: list[Any] = [each for each in mean.network.layers if _takes_noise(each)]
        self._blocks = [_block(layer) for layer in layers]
        for layer, block in zip(layers, self._blocks, strict=True):
            for part in (layer.weight, layer.bias):
                view_in(self.deviation, part).fill_(INITIAL_DEVIATION / math.sqrt(block.inputs))
        self._table = np.array(self._blocks)
        self._sizes = [size for block in self._blocks for size in (block.outputs, block.inputs)]
        self._draws = sum(self._sizes)
        flats = (mean.weights, mean.gradient, self.live.weights, self.live.gradient,
                 self.deviation, self.gradient, self.noise)  # fmt: skip
        self._flats = [optimizer.fastest_view(each) for each in flats]
        self.redraw()

    def redraw(self) -> None:
        mean, _, live, _, deviation, _, noise = self._flats
        draws = self.rng.standard_normal(self._draws, np.float32)
        factors = np.copysign(np.sqrt(np.abs(draws)), draws)
        if isinstance(noise, np.ndarray):
            _perturb(self._table, factors, mean, deviation, noise, live)
            return
        pieces = noise.new_tensor(factors).split(self._sizes)
        for block, outputs, inputs in zip(self._blocks, pieces[::2], pieces[1::2], strict=True):
            product = torch.outer(outputs, inputs).flatten()
            noise[block.weight_at :][: len(product)] = product
            noise[block.bias_at :][: block.outputs] = outputs
        torch.addcmul(mean, deviation, noise, out=live)

    def outputs(self, obs: Array) -> Array:
        if self.is_target:
            self.redraw()
        return self.live.outputs(obs)

    def values(self, obs: Array) -> Array:
        return self.live.readout.values(self.outputs(obs))

    def forward(self, obs: Array) -> Array:
        return self.live.forward(obs)

    def backward(self, gradient: Array) -> None:
        self.live.backward(gradient)

    def apply_gradient(self, lr: float, max_norm: float | None = None) -> None:
        mean, d_mean, live, d_live, _, d_deviation, noise = self._flats
        trained = len(d_live)
        d_mean[:] = d_deviation[:] = d_live
        d_deviation *= noise[:trained]
        mean[trained:] = live[trained:]  # Such as batch norm's statistics.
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

    def calibrate(
        self, experience: Transitions, least_reward: float = 0.0, may_shrink: bool = False
    ) -> None:
        self.mean.calibrate(experience, least_reward, may_shrink)
        self.redraw()

    def noiseless(self) -> Engine:
        return self.mean

    def saved(self) -> Saved:
        return self.mean.saved()


def _takes_noise(layer: Any) -> bool:
    is_linear = isinstance(layer, LINEAR_LAYERS)
    return is_linear and trains_weight_and_bias(layer) and layer.weight.is_contiguous()


def _block(layer: Any) -> Block:
    weight, bias = layer.weight, layer.bias
    return Block(weight.storage_offset(), bias.storage_offset(), bias.numel(), weight.shape[-1])


@kernel_vectorized_in_place
def _perturb(
    blocks: Array, factors: Array, mean: Array, deviation: Array, noise: Array, live: Array
) -> None:
    for block in range(len(blocks)):
        weight_at, bias_at, outputs, inputs = blocks[block]
        across = factors[outputs : outputs + inputs]
        for output in range(outputs):
            row = noise[weight_at + output * inputs :]
            noise[bias_at + output] = factor = factors[output]
            for index in range(inputs):
                row[index] = factor * across[index]
        factors = factors[outputs + inputs :]
    for index in range(len(live)):
        live[index] = mean[index] + deviation[index] * noise[index]
