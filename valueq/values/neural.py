"""`net=standard`: builds a network from its settings, and picks the engine to run it."""

from dataclasses import asdict, dataclass, fields
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
import torch
from msgspec import Meta
from torch import nn

from valueq.compiled import Array
from valueq.errors import UsageError
from valueq.machine import LARGE_NETWORK, Compute, cores, require_memory
from valueq.settings import Size, Widths, locate
from valueq.spaces import Spaces
from valueq.values import inputs, modules
from valueq.values.dense.engine import DenseEngine
from valueq.values.dense.plan import can_plan
from valueq.values.dense.threaded import ThreadedEngine
from valueq.values.engine import Engine, seeded_torch
from valueq.values.network import Network
from valueq.values.noisy import Noisy
from valueq.values.readout import PLAIN, Readout
from valueq.values.torch_engine import TorchEngine

Convolutions = Annotated[
    list[tuple[Size, Size, Size]],
    Meta(min_length=1, description="a list of [channels,kernel,stride], as in [[16,3,1]]"),
]
# float32, times the online and target weights, the gradient and Adam's two moments.
BYTES_PER_WEIGHT = 4 * 5


@dataclass
class Neural:
    spaces: Spaces
    rng: np.random.Generator
    compute: Compute
    hidden: Widths
    activation: Literal["relu", "tanh"] = "relu"
    layer_norm: bool = False
    dueling: bool = False
    noisy: bool = False
    action_input: bool = False
    normalize: bool = True
    conv: Convolutions | None = None
    encoder: dict[str, Any] | None = None
    body: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.compute.device == "cuda" and not torch.cuda.is_available():
            raise UsageError("device=cuda, but torch finds no CUDA device. Use device=cpu.")
        if self.dueling and self.action_input:
            raise UsageError("net.dueling needs one output per action. Set net.action_input=false.")
        if (self.conv or self.encoder) and not self.spaces.observations.images:
            raise UsageError("net.conv and net.encoder are for images, and there are none here.")
        if self.conv and self.encoder:
            raise UsageError("net.encoder takes the place of net.conv. Set only one.")

    def build(self, readout: Readout = PLAIN, outputs: int | None = None) -> Engine | Noisy:
        engine = self.build_engine(readout, outputs)
        return Noisy(engine, self.rng.spawn(1)[0]) if self.noisy else engine

    def build_engine(
        self, readout: Readout = PLAIN, outputs: int | None = None, input_gradient: bool = False
    ) -> Engine:
        if self.action_input and (readout.members > 1 or outputs):
            raise UsageError("net.action_input=true needs a plain Q-network, as in algo=ddqn.")
        with seeded_torch(self.rng):
            network = self._network(readout, outputs or self.spaces.actions.count)
        compute = self.compute
        is_large = sum(weight.numel() for weight in network.parameters()) >= LARGE_NETWORK
        if is_large:
            compute.threads = compute.threads or cores()
        if compute.device == "cuda" or (
            compute.device == "auto" and is_large and torch.cuda.is_available()
        ):
            from valueq.values.cuda_engine import CudaEngine

            return CudaEngine(network.cuda(), self, readout, input_gradient)
        engine: type[Engine] = TorchEngine
        if compute.engine == "auto" and can_plan(network):
            engine = ThreadedEngine if (compute.threads or 1) > 1 else DenseEngine
        elif compute.engine == "auto":
            compute.off_fast_engine = True
        return engine(network, self, readout, input_gradient)

    def _network(self, readout: Readout, actions: int) -> Network:
        observations, members = self.spaces.observations, readout.members
        front = inputs.Inputs(observations, [self._image(field) for field in observations.images])
        layers: list[nn.Module] = [modules.Pairs(actions)] if self.action_input else []
        width = front.width + self.action_input * actions
        if self.body:
            body, width = _own_body(self.body, width)
            layers += body if type(body) is nn.Sequential else [body]
        streams = 1 if self.action_input else actions + self.dueling
        widths = [width, *self.hidden, streams * readout.atoms]
        weights = members * sum(a * b for a, b in pairwise(widths))
        require_memory("net.hidden", weights, BYTES_PER_WEIGHT)
        for size, following in pairwise(widths[:-1]):
            layers.append(modules.linear(members, size, following))
            layers += [modules.layer_norm(members, following)] if self.layer_norm else []
            layers.append(modules.ACTIVATIONS[self.activation]())
        layers.append(modules.linear(members, *widths[-2:]))
        layers += [modules.Dueling(readout.atoms)] if self.dueling else []
        layers += [modules.Unstack()] if members > 1 else []
        return Network(front, layers, members * actions * readout.atoms)

    def _image(self, field: Any) -> inputs.Image:
        shape = inputs.image_shape(field)
        encoder = self.encoder and _own_module("net.encoder", self.encoder, shape=shape)
        try:
            return inputs.Image(field, encoder or inputs.convolutions(field, self.conv))
        except RuntimeError as error:
            raise UsageError(f"The network does not fit images of shape {shape}: {error}") from None

    def describe(self, readout: Readout) -> dict[str, Any]:
        of_the_run = ("spaces", "rng", "compute", "noisy")
        names = [field.name for field in fields(self) if field.name not in of_the_run]
        settings = {name: getattr(self, name) for name in names}
        return {"kind": "network", "settings": settings, "readout": asdict(readout)}


def _own_module(key: str, section: dict[str, Any], **given: Any) -> nn.Module:
    settings = dict(section)
    factory = locate(key, settings.pop("_target_", None))
    try:
        module = factory(**given, **settings)
    except Exception as error:
        raise UsageError(f"{key} could not be built with {given | settings}: {error!r}") from error
    if not isinstance(module, nn.Module):
        raise UsageError(f"{key} must give a torch.nn.Module, not {type(module).__name__}.")
    return module


def _own_body(section: dict[str, Any], width: int) -> tuple[nn.Module, int]:
    body = _own_module("net.body", section, inputs=width)
    try:
        with torch.no_grad():
            _, features = body.eval()(torch.zeros(2, width)).shape
    except Exception as error:
        raise UsageError(f"net.body must map (batch, {width}) to (batch, n): {error!r}") from error
    return body, features


def restore(spaces: Spaces, description: dict[str, Any], weights: dict[str, Array]) -> Engine:
    neural = Neural(spaces, np.random.default_rng(0), Compute(), **description["settings"])
    engine = neural.build_engine(Readout(**description["readout"]))
    engine.network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return engine
