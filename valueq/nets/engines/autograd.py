"""Runs any network by autograd."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from valueq.compiled import Array
from valueq.nets.engines.base import Engine, seeded_torch, view_in
from valueq.nets.modules import is_unaltered

Stage = Callable[[Tensor], Tensor]


class TorchEngine(Engine):
    """Runs a network in torch. Observations are arrays, or tensors on the network's device."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        network = self.network.eval()
        self.rng = self.design.rng.spawn(1)[0]
        self._training = [_direct(layer, False) for layer in network.layers]
        self._inference = [_direct(layer, True) for layer in network.layers]
        images = self.design.observations.images
        self._images = [(field, getattr(torch, field.dtype.name)) for field in images]
        self._inputs = network.inputs.forward
        self._detached_inputs = torch.no_grad()(self._inputs) if images else self._inputs
        self._device, self._unit, self._width = self.weights.device, network.unit, network.outputs
        self._buffers = dict(network.named_buffers())
        for weight in self.parameters:
            weight.grad = view_in(self.gradient, weight)

    def outputs(self, obs: Array) -> Array:
        return self._in_units(self._infer(*self._tensors(obs)))

    def forward(self, obs: Array) -> Array:
        with torch.enable_grad():
            if self.design.has_own_layers:  # Dropout needs a generator, and batch norm a mode.
                with seeded_torch(self.rng, self._device):
                    self.network.train()
                    self._recorded = self._record(*self._tensors(obs))
                    self.network.eval()
            else:
                self._recorded = self._record(*self._tensors(obs))
        return self._in_units(self._recorded.detach())

    def backward(self, gradient: Array) -> None:
        grad = gradient.reshape(self._recorded.shape) / self._unit.item()
        self.gradient.zero_()
        self._recorded.backward(torch.from_numpy(grad).to(self._device))
        if self.design.has_own_layers:
            self._reclaim_buffers()

    def input_gradient(self) -> Array:
        assert self._features.grad is not None
        return self._features.grad.numpy(force=True)

    def _infer(self, *parts: Tensor) -> Tensor:
        tensor = self._detached_inputs(*parts)
        for stage in self._inference:
            tensor = stage(tensor)
        return tensor

    def _record(self, *parts: Tensor) -> Tensor:
        tensor = self._inputs(*parts)
        if self.tracks_inputs:
            self._features = tensor.requires_grad_()
        for stage in self._training:
            tensor = stage(tensor)
        return tensor

    def _reclaim_buffers(self) -> None:
        """Puts back into the flat weights any buffer that a layer has replaced by assignment.

        The flat weights are what target networks and checkpoints copy.
        """
        for path, held in self._buffers.items():
            if (present := self.network.get_buffer(path)) is not held:
                owner, _, name = path.rpartition(".")
                setattr(self.network.get_submodule(owner), name, held.copy_(present.detach()))

    def _tensors(self, obs: Any) -> list[Tensor]:
        """Returns the columns and each image. A batch crosses to the device in one piece."""
        rows = torch.from_numpy(obs) if isinstance(obs, np.ndarray) else obs
        rows = rows if rows.device == self._device else rows.to(self._device)
        if not self._images:
            return [rows]
        columns = rows[:, : 4 * self.design.observations.size].view(torch.float32)
        return [
            columns,
            *(rows[:, at.place].view(dtype).unflatten(1, at.shape) for at, dtype in self._images),
        ]

    def _in_units(self, outputs: Tensor) -> Array:
        rows = outputs.cpu().numpy().reshape(-1, self._width)
        return np.ascontiguousarray(rows * self._unit.item())


def _direct(layer: nn.Module, detach: bool) -> Stage:
    """Returns a common layer as a plain function: calling a module costs more than its work."""
    if type(layer) is nn.Linear and layer.bias is not None and is_unaltered(layer):
        weight, bias = (each.detach() if detach else each for each in (layer.weight, layer.bias))
        return lambda x: nn.functional.linear(x, weight, bias)
    if type(layer) is nn.ReLU and is_unaltered(layer):
        return torch.relu
    return torch.no_grad()(layer) if detach else layer
