"""`net=standard`: builds a network from its settings, and picks the engine to run it."""

import logging
from dataclasses import dataclass, fields
from itertools import pairwise, zip_longest
from typing import Annotated, Any, Literal

import numpy as np
import torch
from msgspec import Meta
from torch import nn

from valueq.errors import UsageError
from valueq.machine import LARGE_NETWORK, Compute, cores, require_memory
from valueq.nets import inputs, modules
from valueq.nets.engines.autograd import TorchEngine
from valueq.nets.engines.base import Design, Engine, seeded_torch
from valueq.nets.engines.cuda import CudaEngine
from valueq.nets.engines.dense.engine import DenseEngine
from valueq.nets.engines.dense.plan import can_plan
from valueq.nets.network import Network
from valueq.nets.noisy import Noisy
from valueq.nets.optimizer import EPSILON
from valueq.qfunctions.readout import PLAIN, Readout
from valueq.settings import NonNegative, Positive, Size, Widths, locate
from valueq.spaces import Spaces

log = logging.getLogger("valueq")

Convolutions = Annotated[
    list[tuple[Size, Size, Size]],
    Meta(min_length=1, description="a list of [channels,kernel,stride], as in [[16,3,1]]"),
]
# float32, times the online and target weights, the gradient and Adam's two moments.
BYTES_PER_WEIGHT = 4 * 5
MOST_WEIGHTS = 250_000_000
MOST_ONE_HOT_INPUTS = 1_000_000


@dataclass
class Neural:
    """A family of networks. Each call of `build` gives one with weights of its own."""

    spaces: Spaces
    rng: np.random.Generator
    compute: Compute
    hidden: Widths
    activation: Literal["relu", "tanh"] = "relu"
    layer_norm: bool = False
    dueling: bool = False
    noisy: bool = False
    action_input: bool = False
    factored: bool | Literal["auto"] = False  # The run reads this, and `spaces` has the outcome.
    normalize: bool = True
    weight_decay: NonNegative = 0.0
    adam_epsilon: Positive = EPSILON
    conv: Convolutions | None = None
    brightest: list[Positive] | None = None
    encoder: dict[str, Any] | None = None
    body: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.compute.device == "cuda" and not torch.cuda.is_available():
            raise UsageError("device=cuda, but torch finds no CUDA device. Use device=cpu.")
        if self.dueling and self.action_input:
            raise UsageError("net.dueling needs one output per action. Set net.action_input=false.")
        if (self.conv or self.encoder) and not self.spaces.observations.images:
            raise UsageError("net.conv and net.encoder are for images, and there are none here.")
        if self.brightest and len(self.brightest) != len(self.spaces.observations.images):
            raise UsageError("net.brightest needs one number for each image in the observation.")
        if self.conv and self.encoder:
            raise UsageError("net.encoder takes the place of net.conv. Set only one.")
        self._engines: list[Engine] = []

    def build(self, readout: Readout = PLAIN, outputs: int | None = None) -> Engine | Noisy:
        engine = self.build_engine(readout, outputs)
        if len(self._engines) == 1:
            self._explain(engine)
        return Noisy(engine, self.rng.spawn(1)[0]) if self.noisy else engine

    def build_engine(
        self,
        readout: Readout = PLAIN,
        outputs: int | None = None,
        input_gradient: bool = False,
        stored_weights: int | None = None,
    ) -> Engine:
        """Returns a network without noise. If it is to take a file's weights, `stored_weights`
        is their number, and a larger network is refused before it is allocated."""
        if self.action_input and (readout.members > 1 or outputs):
            raise UsageError("net.action_input=true needs a plain Q-network, as in algo=ddqn.")
        observations, compute = self.spaces.observations, self.compute
        if stored_weights is None and observations.classes.sum() > MOST_ONE_HOT_INPUTS:
            raise UsageError(
                f"The observation has {observations.classes.sum():,} classes, each of which is an "
                f"input to a network, and the limit is {MOST_ONE_HOT_INPUTS:,}. Describe a state "
                "by its parts, in a MultiDiscrete or a Box, or use algo=q_learning."
            )
        with seeded_torch(self.rng):
            actions = outputs or self.spaces.actions.count
            network = self._network(readout, actions, _Budget(stored_weights))
        kind: type[Engine] = TorchEngine
        if compute.device == "cuda" or (
            compute.device == "auto" and _is_large(network) and torch.cuda.is_available()
        ):
            kind, network = CudaEngine, network.cuda()
        elif compute.engine == "auto" and not self._shares_work(network) and can_plan(network):
            kind = DenseEngine
        settings = {name: getattr(self, name) for name in SAVED_SETTINGS}
        has_own_layers = bool(self.body or self.encoder)
        design = Design(
            observations,
            settings,
            self.rng,
            self.normalize,
            has_own_layers,
            self.adam_epsilon,
            self.weight_decay,
        )
        self._engines.append(kind(network, design, readout, input_gradient))
        return self._engines[-1]

    def threads_wanted(self) -> int:
        """Returns the number of cores if it has built a large network for torch, and else 1."""
        gains = any(type(each) is TorchEngine and _is_large(each.network) for each in self._engines)
        return cores() if gains else 1

    def _shares_work(self, network: Network) -> bool:
        """Torch on several threads overtakes the dense engine, which has one, unless that can look
        up the weights of one-hot inputs."""
        is_one_hot = network.inputs.hot_width == network.inputs.width
        return _is_large(network) and not is_one_hot and (self.compute.threads or cores()) > 1

    def _explain(self, engine: Engine) -> None:
        is_by_choice = self.compute.engine == "torch" or self._shares_work(engine.network)
        if type(engine) is TorchEngine and not is_by_choice:
            log.info("This network is not one that the fast engine takes, so it runs in torch.")
        elif type(engine) is DenseEngine and (self.compute.threads or 1) > 1:
            log.info("The fast engine runs on one thread. For more, set engine=torch.")

    def _network(self, readout: Readout, actions: int, budget: _Budget) -> Network:
        observations, members = self.spaces.observations, readout.members
        pairs = zip_longest(observations.images, self.brightest or ())
        images = [self._image(field, brightest, budget) for field, brightest in pairs]
        front = inputs.Inputs(observations, images)
        layers: list[nn.Module] = [modules.Pairs(actions)] if self.action_input else []
        width = front.width + self.action_input * actions
        if self.body:
            body, width = _own_body(self.body, width)
            layers += body if type(body) is nn.Sequential and modules.is_unaltered(body) else [body]
        streams = 1 if self.action_input else actions + self.dueling
        widths = [width, *self.hidden, streams * readout.atoms]
        budget.reserve("net.hidden", members * sum(a * b for a, b in pairwise(widths)))
        inputs.require_activations("net.action_input", self.action_input * actions * max(widths))
        for size, following in pairwise(widths[:-1]):
            layers.append(modules.linear(members, size, following))
            layers += [modules.layer_norm(members, following)] if self.layer_norm else []
            layers.append(modules.ACTIVATIONS[self.activation]())
        layers.append(modules.linear(members, *widths[-2:]))
        layers += [modules.Dueling(readout.atoms)] if self.dueling else []
        layers += [modules.Unstack()] if members > 1 else []
        return Network(front, layers, members * actions * readout.atoms)

    def _image(self, field: Any, brightest: float | None, budget: _Budget) -> inputs.Image:
        shape = inputs.image_shape(field)
        encoder = self.encoder and _own_module("net.encoder", self.encoder, shape=shape)
        try:
            encoder = encoder or inputs.convolutions(field, self.conv, budget.reserve)
            return inputs.Image(field, encoder, brightest)
        except RuntimeError as error:
            raise UsageError(f"The network does not fit images of shape {shape}: {error}") from None


_NOT_SAVED = ("spaces", "rng", "compute", "noisy", "factored", "weight_decay", "adam_epsilon")
SAVED_SETTINGS = [field.name for field in fields(Neural) if field.name not in _NOT_SAVED]


@dataclass
class _Budget:
    """Counts a network's weights, and refuses too many before they are allocated."""

    stored: int | None
    weights: int = 0

    def reserve(self, key: str, count: int) -> None:
        self.weights += count
        if self.stored is not None:
            if self.weights > self.stored:
                raise ValueError(f"{key} needs more than the {self.stored:,} weights in the file")
        elif self.weights > MOST_WEIGHTS:
            raise UsageError(
                f"With {key}, the network has {self.weights:,} weights, and the limit is "
                f"{MOST_WEIGHTS:,}. Use narrower layers or a smaller observation."
            )
        else:
            require_memory(key, self.weights, BYTES_PER_WEIGHT)


def _is_large(network: Network) -> bool:
    return sum(weight.numel() for weight in network.parameters()) >= LARGE_NETWORK


def _own_module(key: str, section: dict[str, Any], **given: Any) -> nn.Module:
    settings = dict(section)
    factory = locate(key, settings.pop("_target_", None))
    try:
        module = factory(**given, **settings)
    except Exception as error:
        raise UsageError(f"{key} could not be built with {given | settings}: {error!r}") from error
    if not isinstance(module, nn.Module):
        raise UsageError(f"{key} must give a torch.nn.Module, not {type(module).__name__}.")
    if any(weight.dtype != torch.float32 for weight in module.parameters()):
        raise UsageError(f"The parameters of {key} must all be float32.")
    return module


def _own_body(section: dict[str, Any], width: int) -> tuple[nn.Module, int]:
    body = _own_module("net.body", section, inputs=width)
    try:
        with torch.no_grad():
            rows, features = body.eval()(torch.zeros(2, width)).shape
        if rows != 2:
            raise ValueError(f"it made {rows} rows out of 2")
    except Exception as error:
        raise UsageError(f"net.body must map (batch, {width}) to (batch, n): {error!r}") from error
    return body, features
