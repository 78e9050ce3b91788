"""Translating a network into a plan: a table with a row for each layer of each member."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor, nn

from valueq.compiled import Array
from valueq.values import modules
from valueq.values.dense import passes
from valueq.values.dense.convolution import Encoder, is_plain
from valueq.values.dense.matmul import tile_volume
from valueq.values.network import Network

_KINDS = {
    nn.Linear: passes.LINEAR,
    modules.StackedLinear: passes.LINEAR,
    nn.LayerNorm: passes.LAYER_NORM,
    modules.StackedLayerNorm: passes.LAYER_NORM,
    nn.ReLU: passes.RELU,
    nn.Tanh: passes.TANH,
    modules.Dueling: passes.DUELING,
}
# From this many classes on, picking out weights beats multiplying by zeros.
LOOKUP_FROM = 48


@dataclass
class Plan:
    layers: Array
    header: Array  # See `passes.forward`.
    scales: Array
    encoders: list[Encoder]
    rows: int
    repeats: int


def can_plan(network: Network) -> bool:
    layers = _computing_layers(network)
    images: Any = network.inputs.images
    if _KINDS.get(type(layers[0])) != passes.LINEAR or not all(map(_is_standard, layers)):
        return False
    alone = type(network.layers[0]) is nn.Linear  # Not repeated for each action, or each member.
    return all(alone and is_plain(image.encoder) for image in images)


def plan(network: Network, gradient: Tensor, classes: Array, tracks_inputs: bool) -> Plan:
    inputs: Any = network.inputs
    layers = _computing_layers(network)
    pairs = network.layers[0]
    repeats = pairs.actions if isinstance(pairs, modules.Pairs) else 0
    table = _Table()
    scales, image_rows = inputs.scales.numpy(), sum(image.width for image in inputs.images)
    only_classes = not (repeats or image_rows or len(inputs.quantities))
    lookup = only_classes and inputs.hot_width >= LOOKUP_FROM
    if lookup:  # Standardizing by these turns each class into its index among all classes.
        scales = np.array([-inputs.offsets.numpy(), np.ones(len(classes))], np.float32)
        classes = np.zeros_like(classes)
        x = table.claim(len(classes))
    else:
        x = table.claim(inputs.width + repeats)

    head: Any = next(layer for layer in reversed(layers) if hasattr(layer, "bias"))
    members = len(head.bias) if head.bias.ndim == 2 else 1
    outputs = [table.claim(network.outputs // members // max(repeats, 1)) for _ in range(members)]
    for member, last in enumerate(outputs):
        first = len(table.rows)
        table.stack(layers, member, x, last)
        table.rows[first][0] = passes.LOOKUP if lookup else passes.LINEAR
        table.rows[first][-1] = tracks_inputs or bool(inputs.images)
    volume = tile_volume()
    column_rows = x[1] - image_rows
    places = network.unit.storage_offset(), column_rows, outputs[0][0], outputs[-1][1]
    header = np.array([volume, *places, inputs.hot_width, *classes])
    encoders = []
    for image in inputs.images:
        features = slice(column_rows, column_rows + image.width)
        encoders.append(Encoder(image, gradient, table.free, features, volume))
        table.free, column_rows = encoders[-1].end, features.stop
    return Plan(np.array(table.rows), header, scales, encoders, table.free, max(repeats, 1))


Rows = tuple[int, int]


class _Table:
    def __init__(self) -> None:
        self.rows: list[list[int]] = []
        self.free = 0

    def claim(self, count: int) -> Rows:
        self.free += count
        return self.free - count, self.free

    def stack(self, layers: list[Any], member: int, x: Rows, last: Rows) -> None:
        for layer in layers:
            kind, starts, y = _KINDS[type(layer)], [0, 0], x
            if kind == passes.DUELING:
                starts[0], y = layer.atoms, last
            elif kind in (passes.LINEAR, passes.LAYER_NORM):
                stacked = layer.bias.ndim == 2
                parts = (each[member] if stacked else each for each in (layer.weight, layer.bias))
                starts = [part.storage_offset() for part in parts]
                y = last if layer is layers[-1] else self.claim(layer.bias.shape[-1])
                self.claim(passes.STATISTICS_ROWS if kind == passes.LAYER_NORM else 0)
            self.rows.append([kind, *starts, *x, *y, True])
            x = y


def _computing_layers(network: Network) -> list[Any]:
    return [
        each for each in network.layers if not isinstance(each, modules.Pairs | modules.Unstack)
    ]


def _is_standard(layer: Any) -> bool:
    """A user's own stack may hold the same classes with other settings."""
    plain = type(layer) in _KINDS and getattr(layer, "eps", 1e-5) == 1e-5
    trained = [weight.requires_grad for weight in layer.parameters()]
    return plain and trained == ([True, True] if hasattr(layer, "bias") else [])
