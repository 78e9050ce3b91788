"""The torch engine on a GPU. Passes replay CUDA graphs, and only output rows come back."""

import logging
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from valueq.nets.engines.autograd import TorchEngine

log = logging.getLogger("valueq")

Pass = Callable[..., Tensor]
Parts = tuple[Tensor, ...]
# Each batch size needs a graph, and its memory. Rarer sizes run without one.
MOST_GRAPHS = 6
WARM_UP_PASSES = 3
# How far a graph may be from the plain pass, as a share of the largest number in the result.
TOLERANCE = 1e-3


class CudaEngine(TorchEngine):
    """A graph is used only once it has matched the plain pass, on other inputs than it was
    captured with. After one mismatch or failed capture, every pass is plain."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.device = self.weights.device  # Replay keeps its frames there.
        # A user's layers may branch, or draw numbers, in ways that a graph would freeze.
        self.uses_graphs = self.weights.is_cuda and not (
            self.design.has_own_layers or self.tracks_inputs
        )
        self._inferring: dict[int, Pass] = {}
        self._recording: dict[int, Pass] = {}

    def _infer(self, *parts: Tensor) -> Tensor:
        plain = super()._infer
        return self._choose(self._inferring, plain, parts, capture_inference)(*parts)

    def _record(self, *parts: Tensor) -> Tensor:
        def capture(_: Pass, samples: Parts) -> Pass:
            return capture_training(self.network, samples)

        return self._choose(self._recording, super()._record, parts, capture)(*parts)

    def _choose(
        self,
        graphs: dict[int, Pass],
        plain: Pass,
        parts: Parts,
        capture: Callable[[Pass, Parts], Pass],
    ) -> Pass:
        """Returns the graph for this batch size, which is made on first use, or else `plain`."""
        batch = len(parts[0])
        if self.uses_graphs and batch not in graphs and len(graphs) < MOST_GRAPHS:
            try:
                graph = capture(plain, tuple(torch.zeros_like(part) for part in parts))
                actual, wanted = self._results(graph, parts), self._results(plain, parts)
                for ours, theirs in zip(actual, wanted, strict=True):
                    slack = TOLERANCE * float(theirs.abs().max())
                    torch.testing.assert_close(ours, theirs, rtol=0, atol=slack)
                graphs[batch] = graph
            except Exception as error:  # Drivers and ROCm fail in ways of their own.
                log.info("CUDA graphs do not work here, so passes run without them: %r", error)
                self.uses_graphs = False
        return graphs.get(batch, plain) if self.uses_graphs else plain

    def _results(self, run: Pass, parts: Parts) -> list[Tensor]:
        """Returns a pass's outputs and, if it is one for training, the gradient of their sum."""
        outputs = run(*parts)
        results = [outputs.detach().clone()]
        if outputs.requires_grad:
            grads = torch.autograd.grad(outputs, self.parameters, torch.ones_like(outputs))
            results.append(torch.cat([grad.flatten() for grad in grads]))
        return results


def capture_inference(function: Pass, inputs: Parts) -> Pass:
    """Returns `function` as a CUDA graph, which keeps `inputs` to copy its arguments into."""
    main, side = torch.cuda.current_stream(), torch.cuda.Stream()
    side.wait_stream(main)
    with torch.cuda.stream(side):
        for _ in range(WARM_UP_PASSES):
            function(*inputs)
    main.wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    # The outer context brings the main stream back if the capture fails.
    with torch.cuda.stream(main), torch.cuda.graph(graph):
        outputs = function(*inputs)

    def replay(*parts: Tensor) -> Tensor:
        for held, part in zip(inputs, parts, strict=True):
            held.copy_(part)
        graph.replay()
        return outputs

    return replay


def capture_training(network: Any, inputs: Parts) -> Pass:
    """Returns the network, less its unit, as a forward and a backward CUDA graph."""
    # A capture runs on a stream of its own, to which the weights' gradients then stay tied.
    torch.autograd.graph.set_warn_on_accumulate_grad_stream_mismatch(False)
    with torch.cuda.stream(torch.cuda.current_stream()):
        graphed: Any = torch.cuda.make_graphed_callables(_Unscaled(network), inputs)
    return graphed


class _Unscaled(nn.Module):
    """A module of its own, because graphing replaces a module's `forward`."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.inputs, self.layers = network.inputs, network.layers

    def forward(self, *parts: Tensor) -> Tensor:
        return self.layers(self.inputs(*parts))
