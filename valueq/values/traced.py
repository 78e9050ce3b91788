"""Every kind of Q-function as torch operations, which is the form that ONNX export takes."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from valueq.spaces.grid import Grid
from valueq.values import QFunction
from valueq.values import features as kinds
from valueq.values.blend import Blend
from valueq.values.engine import Engine
from valueq.values.linear import LinearQ
from valueq.values.table import Table


class Traced(nn.Module):
    """(columns, images...) -> Q. It holds `modules`, so that their weights are found."""

    def __init__(self, function: Callable[..., Tensor], *modules: nn.Module) -> None:
        super().__init__()
        self.function = function
        self.held = nn.ModuleList(modules)

    def forward(self, *parts: Tensor) -> Tensor:
        return self.function(*parts)


def traced(q: QFunction) -> nn.Module:
    match q:
        case Engine():
            return _network(q)
        case Table():
            return _linear(q.features, torch.tensor(q.q))
        case LinearQ():
            return _linear(q.features, torch.tensor(q.weights))
        case Blend():
            shares, terms = [share for share, _ in q.terms], [traced(term) for _, term in q.terms]

            def blend(*parts: Tensor) -> Any:
                return sum(share * term(*parts) for share, term in zip(shares, terms, strict=True))

            return Traced(blend, *terms)
    raise TypeError(f"cannot trace {type(q).__name__}")


def _network(engine: Engine) -> Traced:
    network, readout = engine.network.eval(), engine.readout
    for tensor in (*network.parameters(), *network.buffers()):
        tensor.data = tensor.data.clone(memory_format=torch.contiguous_format)

    def values(*parts: Tensor) -> Tensor:
        outputs = network(*parts).unflatten(1, (readout.members, -1, readout.atoms))
        if readout.support:
            return outputs[:, 0].softmax(dim=2) @ torch.linspace(*readout.support, readout.atoms)
        return outputs.mean(dim=(1, 3))

    return Traced(values, network)


def _linear(features: kinds.Features, weights: Tensor) -> Traced:
    observations = features.spaces.observations

    def values(columns: Tensor) -> Tensor:
        indexes, amounts = _encode(features, columns[:, : observations.own_size].double())
        if observations.horizon:
            indexes = indexes + features.size * columns[:, -1:].long()
        return (weights[indexes] * amounts[..., None]).sum(dim=1)

    return Traced(values)


def _encode(features: kinds.Features, x: Tensor) -> tuple[Tensor, Tensor]:
    """The twin of `Features.encode`."""
    every = torch.arange(features.size)[None]
    if isinstance(features, kinds.Scaled):
        x = (x - torch.tensor(features.origin)) * torch.tensor(features.per_unit)
    match features:
        case kinds.OneHot():
            return _cells(features.grid, x)[:, None], torch.ones(1, 1).double()
        case kinds.Matrix():
            return every, torch.tensor(features.table)[_cells(features.grid, x)]
        case kinds.Identity():
            return every, nn.functional.pad(x, (0, int(features.bias)), value=1.0)
        case kinds.Fourier():
            angles = (x @ torch.tensor(features.frequencies)).float()
            return every, angles.cos().double() / math.sqrt(features.size)
        case kinds.RadialBasis():
            offsets = x[..., None] * (features.centres - 1) - torch.tensor(features.points)
            squared = (-(offsets * offsets).sum(dim=1) / features.width**2).softmax(dim=1)
            return every, squared.sqrt()
        case kinds.Tile():
            count, columns = features.tilings, x.shape[1]
            tilings, odd = torch.arange(count)[:, None], 2 * torch.arange(columns) + 1
            offsets = (tilings * odd % count).double() / count
            digits = (x.clamp(0, 1)[:, None] * features.tiles + offsets).long()
            strides = torch.tensor(
                [(features.tiles + 1) ** power for power in range(columns, -1, -1)]
            )
            indexes = (digits * strides[1:]).sum(dim=2) + tilings[:, 0] * strides[0]
            return indexes, torch.full((1, 1), count**-0.5, dtype=torch.float64)
    raise TypeError(f"cannot trace {type(features).__name__}")


def _cells(grid: Grid, x: Tensor) -> Tensor:
    low, per_unit, sizes = (torch.tensor(column.copy()) for column in grid.axes.T)
    strides = torch.tensor(
        [math.prod(grid.sizes[at + 1 :].tolist()) for at in range(len(grid.sizes))]
    )
    return (torch.minimum(((x - low) * per_unit).clamp(min=0), sizes - 1).long() * strides).sum(
        dim=1
    )
