"""Decides whether the dense engine can run a network, and translates it into a table of steps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor, nn

from valueq.compiled import Array
from valueq.nets import modules
from valueq.nets.engines.dense import passes
from valueq.nets.engines.dense.convolution import Encoder, can_encode
from valueq.nets.engines.dense.layers import LAYER_NORM_EPSILON
from valueq.nets.engines.dense.matmul import tile_volume
from valueq.nets.engines.dense.passes import Layout, Step
from valueq.nets.network import Network

_KINDS = {
    nn.Linear: passes.LINEAR,
    modules.StackedLinear: passes.LINEAR,
    nn.LayerNorm: passes.LAYER_NORM,
    modules.StackedLayerNorm: passes.LAYER_NORM,
    nn.ReLU: passes.RELU,
    nn.Tanh: passes.TANH,
    modules.Dueling: passes.DUELING,
}
_WEIGHTED = (passes.LINEAR, passes.LAYER_NORM)
# An activation's backward pass reads its output, so no later step may overwrite that.
_ACTIVATIONS = (passes.RELU, passes.TANH)
_OVERWRITE_INPUT = (*_ACTIVATIONS, passes.LAYER_NORM)
# From this many classes on, picking out weights beats multiplying by zeros.
LOOKUP_FROM = 48


@dataclass
class Plan:
    steps: Array  # A `Step` in each row.
    layout: Array  # A `Layout`.
    classes: Array  # For each column, its number of classes, or 0 for a quantity.
    scales: Array
    encoders: list[Encoder]
    rows: int  # Of the workspace.
    repeats: int  # The columns of the workspace that one observation takes.


def can_plan(network: Network) -> bool:
    """Returns whether the dense engine computes exactly what torch would for this network."""
    layers = _computing_layers(network)
    stack = layers[:-1] if type(layers[-1]) is modules.Dueling else layers
    is_ensemble = type(network.layers[-1]) is modules.Unstack
    alone = type(network.layers[0]) is nn.Linear  # Not repeated for each action, or each member.
    images: Any = network.inputs.images
    return (
        _KINDS.get(type(stack[0])) == passes.LINEAR
        and all(_is_standard(layer, is_ensemble) for layer in stack)
        and all(alone and can_encode(image.encoder) for image in images)
        # Each step writes its weights' gradient, where shared weights would need a sum.
        and not modules.shares_weights(network)
    )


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

    members = len(layers[0].bias) if layers[0].bias.ndim == 2 else 1
    outputs = [table.claim(network.outputs // members // max(repeats, 1)) for _ in range(members)]
    for member, last in enumerate(outputs):
        first = len(table.steps)
        table.stack(layers, member, x, last)
        table.steps[first] = table.steps[first]._replace(
            kind=passes.LOOKUP if lookup else passes.LINEAR,
            needs_dx=tracks_inputs or bool(inputs.images),
        )
    layout = Layout(
        volume=tile_volume(),
        unit_at=int(network.unit.storage_offset()),
        input_end=x.stop - image_rows,
        output_start=outputs[0].start,
        output_end=outputs[-1].stop,
        hot_width=inputs.hot_width,
    )
    encoders, row = [], layout.input_end
    for image in inputs.images:
        features = slice(row, row + image.width)
        encoders.append(Encoder(image, gradient, table.free, features, layout.volume))
        table.free, row = encoders[-1].end, features.stop
    steps = np.array(table.steps)
    return Plan(steps, np.array(layout), classes, scales, encoders, table.free, max(repeats, 1))


class _Table:
    """Collects steps, and hands out rows of the workspace."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.free = 0

    def claim(self, count: int) -> range:
        self.free += count
        return range(self.free - count, self.free)

    def stack(self, layers: list[Any], member: int, x: range, last: range) -> None:
        """Adds one member's layers, which lead from the rows `x` to the rows `last`."""
        for layer in layers:
            kind = _KINDS[type(layer)]
            if kind in _OVERWRITE_INPUT and self.steps[-1].kind in _ACTIVATIONS:
                x = self._add(passes.COPY, x, self.claim(len(x)))
            if kind in _WEIGHTED:
                weight, bias = layer.weight, layer.bias
                if bias.ndim == 2:
                    weight, bias = weight[member], bias[member]
                y = last if layer is layers[-1] else self.claim(len(bias))
                self.claim(passes.STATISTICS_ROWS if kind == passes.LAYER_NORM else 0)
                x = self._add(
                    kind, x, y, weight_at=weight.storage_offset(), bias_at=bias.storage_offset()
                )
            elif kind == passes.DUELING:
                x = self._add(kind, x, last, atoms=layer.atoms)
            else:
                self._add(kind, x, x)

    def _add(self, kind: int, x: range, y: range, **details: int) -> range:
        self.steps.append(Step(kind, x.start, x.stop, y.start, y.stop, **details))
        return y


def _computing_layers(network: Network) -> list[Any]:
    """Returns the layers without those at the ends that only rearrange rows."""
    layers = list(network.layers)
    start = type(layers[0]) is modules.Pairs
    return layers[start : len(layers) - (type(layers[-1]) is modules.Unstack)]


def _is_standard(layer: Any, is_ensemble: bool) -> bool:
    """Returns whether the layer is of a known class, with the settings that the kernels assume."""
    kind = _KINDS.get(type(layer))
    if not modules.is_unaltered(layer) or kind not in (*_WEIGHTED, *_ACTIVATIONS):
        return False
    if kind in _ACTIVATIONS:
        return True
    if not (modules.trains_weight_and_bias(layer) and layer.weight.is_contiguous()):
        return False
    outputs = layer.weight.shape[:-1] if kind == passes.LINEAR else layer.weight.shape
    return (
        layer.bias.shape == outputs
        and len(outputs) == 1 + is_ensemble  # All members would share a layer that is not stacked.
        and np.float32(getattr(layer, "eps", LAYER_NORM_EPSILON)) == LAYER_NORM_EPSILON
    )
