"""The `net` options that are neural networks, and the choice of engine to run them."""

from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import torch

from valueq.compiled import Array
from valueq.errors import UsageError
from valueq.memory import require_memory
from valueq.settings import Widths
from valueq.spaces import Spaces
from valueq.values.dense.engine import DenseEngine
from valueq.values.engine import Engine
from valueq.values.network import Inputs, Network, Pairs, dense_stack
from valueq.values.torch_engine import TorchEngine

# float32, times the online and target weights, the gradient and Adam's two moments.
BYTES_PER_WEIGHT = 4 * 5


@dataclass
class Neural:
    spaces: Spaces
    rng: np.random.Generator
    engine: Literal["auto", "torch"]
    device: Literal["auto", "cpu", "cuda"]
    hidden: Widths
    activation: Literal["relu", "tanh"] = "relu"
    layer_norm: bool = False
    action_input: bool = False
    normalize: bool = True

    def __post_init__(self) -> None:
        if self.device == "cuda" and not torch.cuda.is_available():
            raise UsageError("device=cuda, but torch finds no CUDA device. Use device=cpu.")

    def build(self) -> Engine:
        network = self._network()
        if self.engine == "auto" and self.device != "cuda" and DenseEngine.can_run(network):
            return DenseEngine(network, self)
        return TorchEngine(network.to("cuda" if self.device == "cuda" else "cpu"), self)

    def _network(self) -> Network:
        actions = self.spaces.actions.count
        pairs = Pairs(actions) if self.action_input else None
        inputs = Inputs(self.spaces.observations)
        widths = [inputs.width + (actions if pairs else 0), *self.hidden, actions]
        require_memory("net.hidden", sum(a * b for a, b in pairwise(widths)), BYTES_PER_WEIGHT)
        # torch initializes layers from its global generator, which is the caller's to keep.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(self.rng.integers(2**63)))
            body = dense_stack(widths[0], self.hidden, self.activation, self.layer_norm)
            return Network(inputs, pairs, body, actions)

    def describe(self) -> dict[str, Any]:
        of_the_run = ("spaces", "rng", "engine", "device")
        names = [field.name for field in fields(self) if field.name not in of_the_run]
        return {"kind": "network", "settings": {name: getattr(self, name) for name in names}}


def restore(spaces: Spaces, description: dict[str, Any], weights: dict[str, Array]) -> Engine:
    neural = Neural(spaces, np.random.default_rng(0), "auto", "cpu", **description["settings"])
    engine = neural.build()
    engine.network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return engine
