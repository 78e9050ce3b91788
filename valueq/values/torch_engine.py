"""Runs any network on any device, by autograd."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from valueq.compiled import Array
from valueq.values.engine import Engine
from valueq.values.network import Inputs, Network

if TYPE_CHECKING:
    from valueq.values.neural import Neural

Stage = Callable[[Tensor], Tensor]


class TorchEngine(Engine):
    def __init__(self, network: Network, neural: "Neural") -> None:
        super().__init__(network.eval(), neural)
        self._training = [_direct(stage, detach=False) for stage in network.stages()]
        self._inference = [_direct(stage, detach=True) for stage in network.stages()]
        self._unit, self._width = network.unit, network.outputs
        self._device = None if self.weights.is_cpu else self.weights.device
        for weight in self.parameters:
            layout = weight.shape, weight.stride(), weight.storage_offset()
            weight.grad = self.gradient.as_strided(*layout)

    def values(self, obs: Array) -> Array:
        return self._in_units(self._through(self._inference, obs))

    def forward(self, obs: Array) -> Array:
        with torch.enable_grad():
            self._outputs = self._through(self._training, obs)
        return self._in_units(self._outputs.detach())

    def _backward(self, gradient: Array) -> None:
        self.gradient.zero_()
        slopes = gradient.reshape(self._outputs.shape) / self._unit.item()
        self._outputs.backward(self._tensor(slopes))

    def _through(self, stages: list[Stage], obs: Array) -> Tensor:
        tensor = self._tensor(obs)
        for stage in stages:
            tensor = stage(tensor)
        return tensor

    def _in_units(self, outputs: Tensor) -> Array:
        array = (outputs.cpu() if self._device else outputs).numpy()
        return array.reshape(-1, self._width) * self._unit.item()

    def _tensor(self, array: Array) -> Tensor:
        tensor = torch.from_numpy(array)
        return tensor.to(self._device) if self._device else tensor


def _direct(stage: nn.Module, detach: bool) -> Stage:
    """The commonest layers as plain functions. Calling a small module costs more than its work."""
    if type(stage) is nn.Linear and stage.bias is not None:
        weight, bias = (each.detach() if detach else each for each in (stage.weight, stage.bias))
        return lambda x: nn.functional.linear(x, weight, bias)
    if type(stage) is nn.ReLU:
        return torch.relu
    if type(stage) is Inputs:
        return stage.forward
    return torch.no_grad()(stage) if detach else stage
