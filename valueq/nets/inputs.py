"""The front of a network: from an observation's columns and images to one row of features."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from valueq.compiled import Array
from valueq.errors import UsageError
from valueq.spaces.observations import LARGEST_REAL_BOUND, Field, Observations

# Each layer's (channels, kernel, stride): Mnih et al. (2015), and Young and Tian (2019).
NATURE, SMALL = [(32, 8, 4), (64, 4, 2), (64, 3, 1)], [(16, 3, 1)]
SMALLEST_FOR_NATURE = 36
MOST_ACTIVATIONS = 100_000_000


def require_activations(key: str, count: int) -> None:
    """Refuses a layer that would hold too many numbers for a single observation."""
    if count > MOST_ACTIVATIONS:
        raise UsageError(
            f"{key} makes a layer of {count:,} numbers for each observation, and the limit is "
            f"{MOST_ACTIVATIONS:,}."
        )


def image_shape(field: Field) -> tuple[int, int, int]:
    """Returns (channels, height, width). Stacked frames count as channels."""
    axes = field.channel_axes or ()
    height, width = (side for axis, side in enumerate(field.shape) if axis not in axes)
    return field.size // (height * width), height, width


def convolutions(
    field: Field, layers: Sequence[Sequence[int]] | None, reserve: Callable[[str, int], None]
) -> nn.Sequential:
    """Returns convolutions with ReLU. `reserve` is told of each one's weights, and may refuse."""
    channels, *sides = image_shape(field)
    stack = nn.Sequential()
    default = NATURE if min(sides) >= SMALLEST_FOR_NATURE else SMALL
    for outputs, kernel, stride in layers or default:
        reserve("net.conv", outputs * channels * kernel**2)
        sides = [max((side - kernel) // stride + 1, 0) for side in sides]
        require_activations("net.conv", outputs * math.prod(sides))
        stack.extend([nn.Conv2d(channels, outputs, kernel, stride), nn.ReLU(inplace=True)])
        channels = outputs
    # Channels last is the layout that the processor's convolutions run fastest in.
    return stack.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


class Image(nn.Module):
    """Divides pixels by the `brightest`, or else by their bound, puts the channels first, and
    flattens what `encoder` gives."""

    def __init__(self, field: Field, encoder: nn.Module, brightest: float | None = None) -> None:
        super().__init__()
        self.encoder = encoder
        self.stored_shape, self.shape = field.shape, image_shape(field)
        axes = field.channel_axes or ()
        sides = [axis for axis in range(len(field.shape)) if axis not in axes]
        self.order = (0, *(axis + 1 for axis in (*axes, *sides)))
        largest = brightest or float(np.maximum(-field.low, field.high).max())
        self.gain = 1 / largest if 0 < largest < LARGEST_REAL_BOUND else 1.0
        with torch.no_grad():
            self.width = math.prod(encoder.eval()(torch.zeros(2, *self.shape)).shape[1:])

    def arrange(self, pixels: Tensor) -> Tensor:
        return pixels.permute(self.order).reshape(-1, *self.shape)

    def forward(self, pixels: Tensor) -> Tensor:
        image = self.arrange(pixels)
        if self.order[-1] == pixels.ndim - 1:  # Twice as fast as `contiguous` at moving channels.
            image = torch.stack(image.unbind(1), dim=-1)
        else:
            image = image.permute(0, 2, 3, 1)
        scaled = image.to(torch.float32, copy=True).mul_(self.gain)
        return self.encoder(scaled.permute(0, 3, 1, 2)).flatten(1)


class Inputs(nn.Module):
    """The quantities, standardized; then the classes, one-hot; then each image's features."""

    scales: Tensor  # Each column's centre, and then each column's gain.
    fitted: Tensor
    quantities: Tensor
    categories: Tensor
    offsets: Tensor

    def __init__(self, observations: Observations, images: Sequence[Image] = ()) -> None:
        super().__init__()
        classes = torch.from_numpy(observations.classes)
        sizes = classes[classes > 0]
        self.images = nn.ModuleList(images)
        self.hot_width = int(sizes.sum())
        self.width = int((classes == 0).sum()) + self.hot_width + sum(each.width for each in images)
        self.register_buffer("scales", torch.tensor([[0.0], [1.0]]).repeat(1, observations.size))
        self.register_buffer("fitted", torch.tensor(0.0))
        self.register_buffer("quantities", (classes == 0).nonzero()[:, 0], persistent=False)
        self.register_buffer("categories", classes.nonzero()[:, 0], persistent=False)
        self.register_buffer("offsets", sizes.cumsum(0) - sizes, persistent=False)

    def set_spreads(self, columns: Array, spreads: Array) -> None:
        """Changes what these columns are divided by, and leaves the layers as they are."""
        self.scales[1, columns.tolist()] = self.scales.new_tensor(1 / spreads)

    def forward(self, columns: Tensor, *images: Tensor) -> Tensor:
        if images and not columns.shape[1]:
            parts = []
        else:
            centre, gain = self.scales.unbind()
            parts = [(columns - centre) * gain]
        if self.hot_width:
            hot = columns.new_zeros(columns.shape[0], self.hot_width)
            hot = hot.scatter(1, columns[:, self.categories].long() + self.offsets, 1.0)
            parts = [parts[0][:, self.quantities], hot]
        if images:
            parts += [encode(image) for encode, image in zip(self.images, images, strict=True)]
        return torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]
