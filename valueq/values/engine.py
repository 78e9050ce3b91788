"""What the engines share: a network whose weights lie in one flat tensor, and its optimizer."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from torch import Tensor

from valueq.compiled import Array
from valueq.transitions import Transitions
from valueq.values import Saved, scaling
from valueq.values.network import Network
from valueq.values.optimizer import adam_for
from valueq.values.readout import Readout

if TYPE_CHECKING:
    from valueq.values.neural import Neural

FLOATS_PER_CACHE_LINE = 16


class Engine(ABC):
    """`weights` holds the parameters and then the buffers, so a target update carries both."""

    STATE: tuple[str, ...] = ("weights", "counters", "adam")

    def __init__(
        self, network: Network, neural: "Neural", readout: Readout, tracks_inputs: bool = False
    ) -> None:
        self.network = network
        self.neural = neural
        self.readout = readout
        self.tracks_inputs = tracks_inputs
        self.parameters = [weight for weight in network.parameters() if weight.requires_grad]
        fixed = [weight for weight in network.parameters() if not weight.requires_grad]
        buffers = [buffer for buffer in network.buffers() if buffer.is_floating_point()]
        self.counters = [
            buffer for buffer in network.layers.buffers() if not buffer.is_floating_point()
        ]
        self.weights = _gather([*self.parameters, *fixed, *buffers])
        self.gradient = self.weights.new_zeros(sum(map(_padded_size, self.parameters)))
        self.adam = adam_for(self.weights, self.gradient)

    @abstractmethod
    def outputs(self, obs: Array) -> Array: ...

    @abstractmethod
    def forward(self, obs: Array) -> Array: ...

    @abstractmethod
    def backward(self, gradient: Array) -> None:
        """Fills `self.gradient`, for the loss measured in the network's own unit."""

    @abstractmethod
    def input_gradient(self) -> Array:
        """After `backward`, and with `tracks_inputs`: the gradient for the first layer's input."""

    def values(self, obs: Array) -> Array:
        return self.readout.values(self.outputs(obs))

    def absorb(self, gradient: Array, lr: float, max_norm: float) -> None:
        self.backward(gradient)
        self.adam.step(lr, max_norm)

    def copy(self) -> Self:
        return type(self)(copy.deepcopy(self.network), self.neural, self.readout)

    def move_towards(self, other: Self, share: float) -> None:
        self.adam.mix(other.adam, share)

    def calibrate(self, experience: Transitions, least_reward: float = 0.0) -> None:
        if self.neural.normalize and len(experience) >= scaling.FEWEST_SAMPLES:
            self.network.fit_inputs(experience.obs, self.neural.spaces.observations)
            if not self.readout.support:  # Logits have no unit.
                self.network.fit_unit(experience.reward, least_reward)

    def noiseless(self) -> Self:
        return self

    def saved(self) -> Saved:
        state = self.network.state_dict()
        weights = {name: tensor.cpu().numpy().copy() for name, tensor in state.items()}
        return self.neural.describe(self.readout), weights


@contextmanager
def seeded_torch(rng: np.random.Generator) -> Iterator[None]:
    """Layers draw from torch's global generator, which is the caller's to keep."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        yield


def view_in(flat: Tensor, weight: Tensor) -> Tensor:
    """The part of a tensor, laid out like the flat weights, that corresponds to `weight`."""
    return flat.as_strided(weight.shape, weight.stride(), weight.storage_offset())


def _padded_size(tensor: Tensor) -> int:
    return -(-tensor.numel() // FLOATS_PER_CACHE_LINE) * FLOATS_PER_CACHE_LINE


def _gather(tensors: list[Tensor]) -> Tensor:
    """Moves the tensors into one flat tensor, of which they become views."""
    flat = tensors[0].new_zeros(sum(map(_padded_size, tensors)))
    offset = 0
    for tensor in tensors:
        tensor.data = flat.as_strided(tensor.shape, tensor.stride(), offset).copy_(tensor.data)
        offset += _padded_size(tensor)
    return flat
