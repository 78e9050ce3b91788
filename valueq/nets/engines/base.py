"""What the engines share: a network whose weights lie in one flat tensor, and its optimizer."""

import copy
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from valueq.compiled import Array
from valueq.nets import scaling
from valueq.nets.network import LINEAR_LAYERS, Network
from valueq.nets.optimizer import Adam
from valueq.qfunctions import Saved
from valueq.qfunctions.readout import Readout
from valueq.spaces import Observations
from valueq.transitions import Transitions

FLOATS_PER_CACHE_LINE = 16
CPU = torch.device("cpu")


class Design(NamedTuple):
    """What a network was built from."""

    observations: Observations
    settings: dict[str, Any]  # The `net` section, from which a saved policy is built again.
    rng: np.random.Generator
    normalize: bool
    has_own_layers: bool
    adam_epsilon: float
    weight_decay: float


class Engine(ABC):
    """`weights` holds the parameters and then the buffers, so a target update carries both.

    Every engine has the same state on every device, so a checkpoint of one resumes on another.
    """

    STATE = ("weights", "counters", "adam", "rng")
    outputs: Callable[[Array], Array]
    forward: Callable[[Array], Array]

    def __init__(
        self, network: Network, design: Design, readout: Readout, tracks_inputs: bool = False
    ) -> None:
        self.network = network
        self.design = design
        self.rng = np.random.default_rng(0)  # An engine whose layers may draw seeds its own.
        self.readout = readout
        self.tracks_inputs = tracks_inputs
        self.parameters = [weight for weight in network.parameters() if weight.requires_grad]
        fixed = [weight for weight in network.parameters() if not weight.requires_grad]
        buffers = [buffer for buffer in network.buffers() if buffer.is_floating_point()]
        self.counters = [each for each in network.layers.buffers() if not each.is_floating_point()]
        self.weights = _gather([*self.parameters, *fixed, *buffers])
        self.gradient = self.weights.new_zeros(sum(map(_padded_size, self.parameters)))
        starts = ((int(each.storage_offset()), each.numel()) for each in network.hidden_weights())
        decayed = [(start, start + size) for start, size in starts]
        self.adam = Adam(
            self.weights, self.gradient, design.adam_epsilon, design.weight_decay, decayed
        )
        self.apply_gradient = self.adam.step

    @abstractmethod
    def backward(self, gradient: Array) -> None:
        """Fills `self.gradient`, for the loss measured in the network's own unit."""

    @abstractmethod
    def input_gradient(self) -> Array:
        """Returns the first layer's input gradient, after `backward` with `tracks_inputs`."""

    def values(self, obs: Array) -> Array:
        return self.readout.values(self.outputs(obs))

    @torch.no_grad()
    def hidden(self, obs: Array) -> Array:
        """Returns what the last linear layer takes in, for observations without images."""
        layers = self.network.layers
        last = max(at for at, layer in enumerate(layers) if isinstance(layer, LINEAR_LAYERS))
        rows = torch.tensor(obs, device=self.weights.device).split(4096)
        return torch.cat([layers[:last](self.network.inputs(each)) for each in rows]).cpu().numpy()

    def copy(self) -> Self:
        return type(self)(copy.deepcopy(self.network), self.design, self.readout)

    def take_weights(self, other: Any) -> bool:
        """Copies another network's weights and scales, if it is built alike. Returns whether."""

        def build(engine: Engine) -> Any:
            shapes = {name: each.shape for name, each in engine.network.state_dict().items()}
            settings = json.dumps(engine.design.settings, sort_keys=True)
            return settings, shapes, engine.readout.atoms, engine.readout.support is None

        is_alike = isinstance(other, Engine) and build(other) == build(self)
        if is_alike:
            self.network.load_state_dict(other.network.state_dict())
            self.readout.support = other.readout.support
        return is_alike

    def move_towards(self, other: Self, share: float) -> None:
        self.adam.mix(other.adam, share)

    def calibrate(
        self, experience: Transitions, least_reward: float = 0.0, may_shrink: bool = False
    ) -> None:
        if self.design.normalize and len(experience) >= scaling.FEWEST_SAMPLES:
            self.network.fit_inputs(experience.obs, self.design.observations, may_shrink)
        if self.design.normalize and not self.readout.support:  # Logits have no unit.
            self.network.fit_unit(experience.reward, least_reward, may_shrink)

    def noiseless(self) -> Self:
        return self

    def saved(self) -> Saved:
        state = self.network.state_dict()
        weights = {name: tensor.cpu().numpy().copy() for name, tensor in state.items()}
        description = {"settings": self.design.settings, "readout": asdict(self.readout)}
        return {"kind": "network", **description}, weights


@contextmanager
def seeded_torch(rng: np.random.Generator, device: torch.device = CPU) -> Iterator[None]:
    """Seeds the global generators that layers draw from, and then gives the caller's back."""
    seed, is_cuda = int(rng.integers(2**63)), device.type == "cuda"
    with torch.random.fork_rng(devices=[device] if is_cuda else []):
        torch.default_generator.manual_seed(seed)
        if is_cuda:
            torch.cuda.manual_seed(seed)
        yield


def view_in(flat: Tensor, weight: Tensor) -> Tensor:
    """Returns the part of `flat`, which is laid out like the weights, that belongs to `weight`."""
    return flat.as_strided(weight.shape, weight.stride(), weight.storage_offset())


def _padded_size(tensor: Tensor) -> int:
    return -(-tensor.numel() // FLOATS_PER_CACHE_LINE) * FLOATS_PER_CACHE_LINE


def _gather(tensors: list[Tensor]) -> Tensor:
    """Moves the tensors into one flat tensor, of which they become views."""
    flat = tensors[0].new_zeros(sum(map(_padded_size, tensors)))
    offset = 0
    for tensor in tensors:
        strides = torch.empty_like(tensor).stride()  # Its own order of axes, without any gaps.
        tensor.data = flat.as_strided(tensor.shape, strides, offset).copy_(tensor.data)
        offset += _padded_size(tensor)
    return flat
