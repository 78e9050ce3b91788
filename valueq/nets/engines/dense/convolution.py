"""Plain convolutions with ReLU, as matrix products on a few positions' patches at a time.

Unfolding a whole batch of images at once would take megabytes; a few patches stay in the cache.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from valueq.compiled import Array, kernel_vectorized, kernel_vectorized_in_place
from valueq.nets.engines.base import view_in
from valueq.nets.engines.dense.matmul import A_B, A_B_PLUS_C, AT_B, matmul, matrix, transpose
from valueq.nets.modules import is_unaltered, trains_weight_and_bias

ZERO = np.float32(0)
# Positions times samples in one product: as many as BLAS holds in its registers.
COLUMNS = 64


class Convolution:
    """The row of the input under a weight, at a position, is `taps[weight] + corners[position]`.

    `rows` gives the row of each (channel, height, width) of the input, which counts `gain` times.
    """

    def __init__(self, layer: Any, rows: Tensor, gain: float, gradient: Tensor) -> None:
        (height, width), (down, across) = layer.weight.shape[2:], layer.stride
        weight = layer.weight[0]
        in_memory = torch.arange(weight.numel()).as_strided(weight.shape, weight.stride())
        corners = rows[0, : rows.shape[1] - height + 1 : down, : rows.shape[2] - width + 1 : across]
        self.taps = rows[:, :height, :width].flatten()[in_memory.flatten().argsort()].numpy()
        self.corners = corners.flatten().contiguous().numpy()
        self.shape = layer.out_channels, *corners.shape
        self.gain = np.float32(gain)
        self.weight, self.d_weight = (
            each.as_strided((layer.out_channels, weight.numel()), (weight.numel(), 1)).numpy()
            for each in (layer.weight.detach(), view_in(gradient, layer.weight))
        )
        self.bias, self.d_bias = layer.bias.detach().numpy(), view_in(gradient, layer.bias).numpy()


class Encoder:
    """An `Image` module, run in a workspace's rows from `first_row` to `end`.

    Its features go to the rows `features`, where the dense layers look for them.
    """

    def __init__(
        self, image: Any, gradient: Tensor, first_row: int, features: slice, volume: int
    ) -> None:
        self.volume = volume
        stored = torch.arange(math.prod(image.shape)).reshape(1, *image.stored_shape)
        rows = image.arrange(stored)[0]
        self.stages: list[tuple[Convolution, slice]] = []  # Each with the rows of its input.
        for layer in image.encoder[::2]:
            convolution = Convolution(layer, rows, 1.0 if self.stages else image.gain, gradient)
            self.stages.append((convolution, slice(first_row, first_row + rows.numel())))
            first_row += rows.numel()
            rows = torch.arange(math.prod(convolution.shape)).reshape(convolution.shape)
        self.end, self.features = first_row, features
        self._scratch = np.empty(0, np.float32)

    def forward(self, pixels: Array, work: Array) -> None:
        scratch = self._scratch_for(len(pixels))
        transpose(np.ascontiguousarray(pixels), work[self.stages[0][1]])
        for (conv, x), y in zip(self.stages, self._outputs(), strict=True):
            _forward(conv.taps, conv.corners, conv.weight, conv.bias, conv.gain, work[x], work[y],
                     scratch, self.volume)  # fmt: skip

    def backward(self, work: Array, grads: Array) -> None:
        scratch = self._scratch_for(work.shape[1])
        for number, y in reversed(list(enumerate(self._outputs()))):
            conv, x = self.stages[number]
            dx = grads[x if number else slice(0)]  # The pixels need no gradient.
            _backward(conv.taps, conv.corners, conv.weight, conv.gain, work[x], work[y], grads[y],
                      dx, conv.d_weight, conv.d_bias, scratch, self.volume)  # fmt: skip

    def _outputs(self) -> list[slice]:
        return [*(x for _, x in self.stages[1:]), self.features]

    def _scratch_for(self, batch: int) -> Array:
        shapes = (convolution.weight.shape for convolution, _ in self.stages)
        size = max((taps + 2 * out) * max(batch, COLUMNS) + out * taps for out, taps in shapes)
        if len(self._scratch) < size:
            self._scratch = torch.empty(size).numpy()
        return self._scratch


def can_encode(encoder: nn.Module) -> bool:
    """Returns whether it is convolutions without padding, dilation or groups, each with ReLU."""
    layers: list[Any] = list(encoder) if type(encoder) is nn.Sequential else []
    return (
        [type(layer) for layer in layers] == [nn.Conv2d, nn.ReLU] * max(len(layers) // 2, 1)
        and all(map(is_unaltered, [encoder, *layers]))
        and all(
            (layer.padding, layer.dilation, layer.groups) == ((0, 0), (1, 1), 1)
            and len(layer.stride) == 2
            and trains_weight_and_bias(layer)
            and layer.weight.stride(0) == layer.weight[0].numel()  # Each filter is in one piece.
            for layer in layers[::2]
        )
    )


@kernel_vectorized
def _forward(
    taps: Array,
    corners: Array,
    weight: Array,
    bias: Array,
    gain: np.float32,
    x: Array,
    y: Array,
    scratch: Array,
    volume: int,
) -> None:
    outputs, batch = len(weight), x.shape[1]
    by_channel, stride = y.reshape(outputs, -1), max(COLUMNS // batch, 1)
    for first in range(0, len(corners), stride):
        patches = _gather(taps, corners[first : first + stride], x, scratch)
        columns, start = patches.shape[1], np.uint64(first * batch)
        sums = matrix(scratch[patches.size :], outputs, columns)
        matmul(A_B, weight, patches, sums, volume)
        for output in range(outputs):
            shift = bias[output]
            for column in range(columns):
                value = sums[output, column] * gain + shift
                by_channel[output, start + np.uint64(column)] = ZERO if value < ZERO else value


@kernel_vectorized
def _backward(
    taps: Array,
    corners: Array,
    weight: Array,
    gain: np.float32,
    x: Array,
    y: Array,
    dy: Array,
    dx: Array,
    d_weight: Array,
    d_bias: Array,
    scratch: Array,
    volume: int,
) -> None:
    outputs, batch = len(weight), x.shape[1]
    y, dy, stride = y.reshape(outputs, -1), dy.reshape(outputs, -1), max(COLUMNS // batch, 1)
    # Summed as its transpose, so that the small matrix is the one to transpose at each position.
    total, scratch = matrix(scratch, len(taps), outputs), scratch[weight.size :]
    for flat in (total.reshape(-1), dx.reshape(-1), d_bias):
        for index in range(len(flat)):
            flat[index] = 0
    for first in range(0, len(corners), stride):
        here = corners[first : first + stride]
        patches = _gather(taps, here, x, scratch)
        columns, start = patches.shape[1], np.uint64(first * batch)
        grads = matrix(scratch[patches.size :], outputs, columns)
        turned = matrix(scratch[patches.size + grads.size :], columns, outputs)
        for output in range(outputs):
            added = ZERO
            for column in range(columns):
                grad = dy[output, start + np.uint64(column)]
                grad = grad if y[output, start + np.uint64(column)] > ZERO else ZERO
                grads[output, column] = grad * gain
                added += grad
            d_bias[output] += added
        transpose(grads, turned)
        matmul(A_B_PLUS_C, patches, turned, total, volume)
        if len(dx):
            matmul(AT_B, weight, grads, patches, volume)
            _scatter(taps, here, patches, dx)
    transpose(total, d_weight)


@kernel_vectorized
def _gather(taps: Array, corners: Array, x: Array, scratch: Array) -> Array:
    batch = x.shape[1]
    patches = matrix(scratch, len(taps), len(corners) * batch)
    for tap in range(len(taps)):
        if batch == 1:  # Acting: the loop over samples would be all overhead.
            for place in range(len(corners)):
                patches[tap, place] = x[np.uint64(taps[tap] + corners[place]), 0]
            continue
        for place in range(len(corners)):
            row, start = np.uint64(taps[tap] + corners[place]), np.uint64(place * batch)
            for sample in range(batch):
                patches[tap, start + np.uint64(sample)] = x[row, sample]
    return patches


@kernel_vectorized_in_place
def _scatter(taps: Array, corners: Array, patches: Array, dx: Array) -> None:
    batch = dx.shape[1]
    for tap in range(len(taps)):
        for place in range(len(corners)):
            row, start = np.uint64(taps[tap] + corners[place]), np.uint64(place * batch)
            for sample in range(batch):
                dx[row, sample] += patches[tap, start + np.uint64(sample)]
