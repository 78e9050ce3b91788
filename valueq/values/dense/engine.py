"""Runs a dense network in compiled code, in place on the module's own weights."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import nn

from valueq.compiled import Array
from valueq.values.dense import passes
from valueq.values.dense.matmul import tile_volume
from valueq.values.engine import Engine
from valueq.values.network import Network

if TYPE_CHECKING:
    from valueq.values.neural import Neural

_KINDS = {
    nn.Linear: passes.LINEAR,
    nn.LayerNorm: passes.LAYER_NORM,
    nn.ReLU: passes.RELU,
    nn.Tanh: passes.TANH,
}


class DenseEngine(Engine):
    def __init__(self, network: Network, neural: "Neural") -> None:
        super().__init__(network, neural)
        self._plan = _plan(network)
        inputs = network.inputs
        starts = [buffer.storage_offset() for buffer in (inputs.centre, inputs.gain, network.unit)]
        self._header = np.array([tile_volume(), *starts, *neural.spaces.observations.classes])
        self._repeats, self._width = network.repeats, network.outputs
        self._weights, self._gradient = self.weights.numpy(), self.gradient.numpy()
        # By batch size. Training has its own, so that `values` may run before `absorb`.
        self._workspaces: dict[int, Array] = {}
        self._training: tuple[Array, ...] = ()
        self._training_batch = 0

    @staticmethod
    def can_run(network: Network) -> bool:
        return all(type(layer) in _KINDS for layer in network.layers())

    def values(self, obs: Array) -> Array:
        batch = len(obs)
        if batch not in self._workspaces:
            self._workspaces[batch] = self._workspace(batch)
        outputs = np.empty((batch, self._width), np.float32)
        work = self._workspaces[batch]
        passes.forward(self._plan, self._header, self._weights, obs.copy(), work, outputs)
        return outputs

    def forward(self, obs: Array) -> Array:
        batch = len(obs)
        if batch != self._training_batch:
            work, slopes, scratch = (self._workspace(batch) for _ in range(3))
            self._training, self._training_batch = (work, slopes, scratch.reshape(-1)), batch
        outputs = np.empty((batch, self._width), np.float32)
        work = self._training[0]
        passes.forward(self._plan, self._header, self._weights, obs.copy(), work, outputs)
        return outputs

    def _backward(self, gradient: Array) -> None:
        work, slopes, scratch = self._training
        passes.backward(
            self._plan, self._header, self._weights, gradient, work, slopes, scratch, self._gradient
        )

    def _workspace(self, batch: int) -> Array:
        # From torch, which aligns to a cache line; NumPy does not.
        return torch.zeros(int(self._plan[-1, -1]), batch * self._repeats).numpy()


def _plan(network: Network) -> Array:
    rows = []
    start, end = 0, network.input_width
    free = end
    for layer in network.layers():
        kind = _KINDS[type(layer)]
        if isinstance(layer, nn.Linear | nn.LayerNorm):
            starts = layer.weight.storage_offset(), layer.bias.storage_offset()
            rows.append([kind, *starts, start, end, free, free + len(layer.bias)])
            start, end = free, free + len(layer.bias)
            free = end + (passes.STATISTICS_ROWS if kind == passes.LAYER_NORM else 0)
        else:
            rows.append([kind, 0, 0, start, end, start, end])
    return np.array(rows, np.int64)
