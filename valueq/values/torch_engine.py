"""Runs any network by autograd."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from valueq.compiled import Array
from valueq.values.engine import Engine, seeded_torch, view_in

Stage = Callable[[Tensor], Tensor]


class TorchEngine(Engine):
    STATE = (*Engine.STATE, "rng")

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        network = self.network.eval()
        self.rng: np.random.Generator = self.neural.rng.spawn(1)[0]
        # A user's layers may use dropout or batch norm, and so need a mode and a generator.
        self._has_own_layers = bool(self.neural.body or self.neural.encoder)
        self._training = [_direct(layer, False) for layer in network.layers]
        self._inference = [_direct(layer, True) for layer in network.layers]
        observations = self.neural.spaces.observations
        self._split, front = observations.split, network.inputs.forward
        self._inputs, self._detached_inputs = (
            front,
            torch.no_grad()(front) if observations.images else front,
        )
        self._unit, self._width = network.unit, network.outputs
        for weight in self.parameters:
            weight.grad = view_in(self.gradient, weight)

    def outputs(self, obs: Array) -> Array:
        return self._in_units(self._infer(*self._tensors(obs)))

    def forward(self, obs: Array) -> Array:
        if not self._has_own_layers:
            return self._in_units(self._record(*self._tensors(obs)))
        with seeded_torch(self.rng):
            self.network.train()
            outputs = self._record(*self._tensors(obs))
            self.network.eval()
        return self._in_units(outputs)

    def backward(self, gradient: Array) -> None:
        self._propagate(
            torch.from_numpy(gradient.reshape(self._recorded.shape) / self._unit.item())
        )

    def input_gradient(self) -> Array:
        assert self._features.grad is not None
        return self._features.grad.numpy(force=True)

    def _infer(self, *parts: Tensor) -> Tensor:
        tensor = self._detached_inputs(*parts)
        for stage in self._inference:
            tensor = stage(tensor)
        return tensor

    def _record(self, *parts: Tensor) -> Tensor:
        with torch.enable_grad():
            tensor = self._inputs(*parts)
            if self.tracks_inputs:
                self._features = tensor.requires_grad_()
            for stage in self._training:
                tensor = stage(tensor)
        self._recorded = tensor
        return tensor.detach()

    def _propagate(self, slopes: Tensor) -> None:
        self.gradient.zero_()
        self._recorded.backward(slopes.to(self.gradient.device))

    def _tensors(self, obs: Array) -> list[Tensor]:
        return [torch.from_numpy(part) for part in self._split(obs)]

    def _in_units(self, outputs: Tensor) -> Array:
        return np.ascontiguousarray(outputs.numpy().reshape(-1, self._width) * self._unit.item())


def _direct(layer: nn.Module, detach: bool) -> Stage:
    """The commonest layers as plain functions. Calling a small module costs more than its work."""
    if type(layer) is nn.Linear and layer.bias is not None:
        weight, bias = (each.detach() if detach else each for each in (layer.weight, layer.bias))
        return lambda x: nn.functional.linear(x, weight, bias)
    if type(layer) is nn.ReLU:
        return torch.relu
    return torch.no_grad()(layer) if detach else layer
