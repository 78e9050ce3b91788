"""The torch engine on a GPU. Each pass replays a CUDA graph, and only output rows come back."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from valueq.compiled import Array
from valueq.values.torch_engine import TorchEngine

Pass = Callable[..., Tensor]
# Each batch size needs a graph, and its memory. Rarer sizes run without one.
MOST_GRAPHS = 6
WARM_UP_PASSES = 3


class CudaEngine(TorchEngine):
    """Observations may be arrays, or tensors that replay has gathered on the device."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.device = self.weights.device
        # A user's layers may branch, or draw numbers, in ways that a graph would freeze.
        self._graphed = self.weights.is_cuda and not (self._has_own_layers or self.tracks_inputs)
        self._inferring: dict[int, Pass] = {}
        self._recording: dict[int, Pass] = {}

    def _infer(self, *parts: Tensor) -> Tensor:
        batch, graphs = len(parts[0]), self._inferring
        if self._graphed and batch not in graphs and len(graphs) < MOST_GRAPHS:
            graphs[batch] = _captured(super()._infer, parts)
        return graphs.get(batch, super()._infer)(*parts)

    def _record(self, *parts: Tensor) -> Tensor:
        if not self._graphed:
            return super()._record(*parts)
        batch = len(parts[0])
        with torch.enable_grad():
            if batch not in self._recording:
                samples = tuple(part.clone() for part in parts)
                module: Any = _Unscaled(self.network)
                self._recording[batch] = torch.cuda.make_graphed_callables(module, samples)  # type: ignore[assignment]
            self._recorded = self._recording[batch](*parts)
        return self._recorded.detach()

    def _tensors(self, obs: Any) -> list[Tensor]:
        """The twin of `Observations.split`, so that a batch crosses to the device in one piece."""
        rows = torch.as_tensor(obs, device=self.device)
        observations = self.neural.spaces.observations
        if not observations.images:
            return [rows]
        columns = self.weights.new_empty(len(rows), observations.size)
        if observations.size:
            columns.view(torch.uint8).copy_(rows[:, : 4 * observations.size])
        images = []
        for field in observations.images:
            dtype = torch.from_numpy(np.empty(0, field.dtype)).dtype
            images.append(rows[:, field.place].contiguous().view(dtype).reshape(-1, *field.shape))
        return [columns, *images]

    def _in_units(self, outputs: Tensor) -> Array:
        return super()._in_units(outputs.cpu())


class _Unscaled(nn.Module):
    """A module of its own, because graphing replaces a module's `forward`."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.inputs, self.layers = network.inputs, network.layers

    def forward(self, *parts: Tensor) -> Tensor:
        return self.layers(self.inputs(*parts))


def _captured(function: Pass, samples: tuple[Tensor, ...]) -> Pass:
    inputs = [sample.clone() for sample in samples]
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(WARM_UP_PASSES):
            function(*inputs)
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = function(*inputs)

    def replay(*parts: Tensor) -> Tensor:
        for held, part in zip(inputs, parts, strict=True):
            held.copy_(part)
        graph.replay()
        return outputs

    return replay
