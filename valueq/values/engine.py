"""What the two engines share: a network whose weights lie in one flat tensor, and Adam's state."""

import copy
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Self

from torch import Tensor

from valueq.compiled import Array
from valueq.transitions import Transitions
from valueq.values import Saved
from valueq.values.network import Network
from valueq.values.optimizer import CompiledAdam, TorchAdam

if TYPE_CHECKING:
    from valueq.values.neural import Neural

FLOATS_PER_CACHE_LINE = 16


class Engine(ABC):
    """`weights` holds the parameters and then the buffers, so a target update carries both."""

    def __init__(self, network: Network, neural: "Neural") -> None:
        self.network = network
        self.neural = neural
        self.parameters = [weight for weight in network.parameters() if weight.requires_grad]
        fixed = [weight for weight in network.parameters() if not weight.requires_grad]
        buffers = [buffer for buffer in network.buffers() if buffer.is_floating_point()]
        self.weights = _gather([*self.parameters, *fixed, *buffers])
        self.gradient = self.weights.new_zeros(sum(map(_padded_size, self.parameters)))
        on_cpu = self.weights.device.type == "cpu"
        self.adam: Any = (CompiledAdam if on_cpu else TorchAdam)(self.weights, self.gradient)

    @abstractmethod
    def values(self, obs: Array) -> Array: ...

    @abstractmethod
    def forward(self, obs: Array) -> Array: ...

    @abstractmethod
    def _backward(self, gradient: Array) -> None:
        """Fills `self.gradient`, for the loss measured in the network's own unit."""

    def absorb(self, gradient: Array, lr: float, max_norm: float) -> None:
        self._backward(gradient)
        self.adam.step(lr, max_norm)

    def copy(self) -> Self:
        return type(self)(copy.deepcopy(self.network), self.neural)

    def move_towards(self, other: Self, share: float) -> None:
        self.adam.mix(other.adam, share)

    def calibrate(self, experience: Transitions) -> None:
        if self.neural.normalize:
            self.network.calibrate(experience, self.neural.spaces.observations)

    def saved(self) -> Saved:
        state = self.network.state_dict()
        weights = {name: tensor.cpu().numpy().copy() for name, tensor in state.items()}
        return self.neural.describe(), weights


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
