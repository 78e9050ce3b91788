"""Translating a network into a plan: a table with a row for each layer of each member."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from valueq.compiled import Array
from valueq.values import modules
from valueq.values.dense import passes
from valueq.values.dense.matmul import UNTILED, tile_volume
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
    rows: int
    repeats: int


def can_plan(network: Network) -> bool:
    layers, images = _computing_layers(network), network.inputs.images
    if _KINDS.get(type(layers[0])) != passes.LINEAR or not all(map(_is_standard, layers)):
        return False
    if not images:
        return True
    # One convolution, on a lone image, is a linear layer on the image's patches.
    image: Any = images[0]
    encoder = list(image.encoder) if type(image.encoder) is nn.Sequential else []
    return (
        [type(layer) for layer in encoder] == [nn.Conv2d, nn.ReLU]
        and _is_standard(encoder[0])
        and image.width == network.inputs.width
        and type(network.layers[0]) is nn.Linear
    )


def plan(network: Network, classes: Array, tracks_inputs: bool, threads: int) -> Plan:
    inputs, layers = network.inputs, _computing_layers(network)
    pairs = network.layers[0]
    repeats = pairs.actions if isinstance(pairs, modules.Pairs) else 0
    table = _Table()
    scales, patches = inputs.scales.numpy(), np.empty(0, np.int64)
    lookup = not (repeats or len(inputs.quantities)) and inputs.hot_width >= LOOKUP_FROM
    if inputs.images:
        image: Any = inputs.images[0]
        classes = np.zeros(np.prod(image.shape), np.int64)
        scales = np.repeat(np.array([[0], [image.gain]], np.float32), len(classes), axis=1)
        patches = _patches(image)
        x = table.convolve(table.claim(len(classes)), len(patches), image)
    elif lookup:  # Standardizing by these turns each class into its index among all classes.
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
    unit_at, width = network.unit.storage_offset(), table.first_claim
    volume = tile_volume() if threads == 1 else UNTILED  # BLAS shares out whole products only.
    places = unit_at, width, outputs[0][0], outputs[-1][1]
    header = [volume, *places, inputs.hot_width, *classes, *patches]
    return Plan(np.array(table.rows), np.array(header), scales, table.free, max(repeats, 1))


Rows = tuple[int, int]


class _Table:
    def __init__(self) -> None:
        self.rows: list[list[int]] = []
        self.free = self.first_claim = 0

    def claim(self, count: int) -> Rows:
        self.first_claim = self.first_claim or count
        self.free += count
        return self.free - count, self.free

    def convolve(self, pixels: Rows, patch_rows: int, image: Any) -> Rows:
        convolution = image.encoder[0]
        patches, y = self.claim(patch_rows), self.claim(image.width)
        positions = image.width // convolution.out_channels
        starts = convolution.weight.storage_offset(), convolution.bias.storage_offset()
        self.rows.append([passes.PATCHES, 0, 0, *pixels, *patches, 1, False])
        self.rows.append([passes.LINEAR, *starts, *patches, *y, positions, False])
        self.rows.append([passes.RELU, 0, 0, *y, *y, 1, True])
        return y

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
            self.rows.append([kind, *starts, *x, *y, 1, True])
            x = y


def _computing_layers(network: Network) -> list[Any]:
    return [
        each for each in network.layers if not isinstance(each, modules.Pairs | modules.Unstack)
    ]


def _is_standard(layer: Any) -> bool:
    """A user's own stack may hold the same classes with other settings."""
    if type(layer) is nn.Conv2d:
        plain = (layer.padding, layer.dilation, layer.groups) == ((0, 0), (1, 1), 1)
    else:
        plain = type(layer) in _KINDS and getattr(layer, "eps", 1e-5) == 1e-5
    trained = [weight.requires_grad for weight in layer.parameters()]
    return plain and trained == ([True, True] if hasattr(layer, "bias") else [])


def _patches(image: Any) -> Array:
    """For each of the kernel's weights, in their order in memory, the pixel at each position."""
    convolution = image.encoder[0]
    numbers = torch.arange(float(np.prod(image.shape))).reshape(1, *image.stored_shape)
    patches = nn.functional.unfold(
        image.arrange(numbers), convolution.kernel_size, stride=convolution.stride
    )
    weight = convolution.weight[0]
    places = torch.arange(weight.numel()).as_strided(weight.shape, weight.stride()).flatten()
    return patches[0, places.argsort()].flatten().long().numpy()
