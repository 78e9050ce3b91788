"""A Q-network as a torch module: it owns the weights, and is what gets saved."""

import torch
from torch import Tensor, nn

from valueq.spaces import Observations
from valueq.transitions import Transitions
from valueq.values import scaling

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh}


class Inputs(nn.Module):
    """Standardizes the columns that are quantities, and follows them with the classes, one-hot."""

    centre: Tensor
    gain: Tensor
    fitted: Tensor
    quantities: Tensor
    categories: Tensor
    offsets: Tensor

    def __init__(self, observations: Observations) -> None:
        super().__init__()
        classes = torch.from_numpy(observations.classes)
        sizes = classes[classes > 0]
        self.hot_width = int(sizes.sum())
        self.width = int((classes == 0).sum()) + self.hot_width
        self.register_buffer("centre", torch.zeros(observations.size))
        self.register_buffer("gain", torch.ones(observations.size))
        self.register_buffer("fitted", torch.tensor(0.0))
        self.register_buffer("quantities", (classes == 0).nonzero()[:, 0], persistent=False)
        self.register_buffer("categories", classes.nonzero()[:, 0], persistent=False)
        self.register_buffer("offsets", sizes.cumsum(0) - sizes, persistent=False)

    def forward(self, obs: Tensor) -> Tensor:
        standard = (obs - self.centre) * self.gain
        if not self.hot_width:
            return standard
        hot = obs.new_zeros(obs.shape[0], self.hot_width)
        hot = hot.scatter(1, obs[:, self.categories].long() + self.offsets, 1.0)
        return torch.cat([standard[:, self.quantities], hot], dim=1)


class Pairs(nn.Module):
    """Repeats each row once for every action, with the action beside it, one-hot."""

    def __init__(self, actions: int) -> None:
        super().__init__()
        self.actions = actions

    def forward(self, rows: Tensor) -> Tensor:
        actions = torch.eye(self.actions, device=rows.device).repeat(rows.shape[0], 1)
        return torch.cat([rows.repeat_interleave(self.actions, dim=0), actions], dim=1)


class Network(nn.Module):
    """inputs -> body -> linear head, times `unit`.

    The layers work on values of about a reward's size, and `unit` turns them into the
    environment's units. With `pairs`, the layers run once for each action.
    """

    unit: Tensor
    unit_fitted: Tensor

    def __init__(self, inputs: Inputs, pairs: Pairs | None, body: nn.Module, outputs: int) -> None:
        super().__init__()
        self.inputs = inputs
        self.pairs = pairs
        self.body = body
        self.outputs = outputs
        self.repeats = pairs.actions if pairs else 1
        self.input_width = inputs.width + (pairs.actions if pairs else 0)
        with torch.no_grad():
            features = body.eval()(torch.zeros(2, self.input_width)).shape[1]
        self.head = nn.Linear(features, outputs // self.repeats)
        self.register_buffer("unit", torch.tensor(1.0))
        self.register_buffer("unit_fitted", torch.tensor(0.0))

    def layers(self) -> list[nn.Module]:
        body = self.body
        return [*(body if type(body) is nn.Sequential else [body]), self.head]

    def stages(self) -> list[nn.Module]:
        return [self.inputs, *([self.pairs] if self.pairs else []), *self.layers()]

    def forward(self, obs: Tensor) -> Tensor:
        for stage in self.stages():
            obs = stage(obs)
        return obs.reshape(-1, self.outputs) * self.unit

    @torch.no_grad()
    def calibrate(self, experience: Transitions, observations: Observations) -> None:
        """Fits the inputs' scales once, and the unit whenever the rewards have outgrown it."""
        if len(experience) < scaling.FEWEST_SAMPLES:
            return
        if not self.inputs.fitted:
            centre, spread = scaling.input_scales(experience.obs, observations)
            self.inputs.centre.copy_(torch.from_numpy(centre))
            self.inputs.gain.copy_(torch.from_numpy(1 / spread))
            self.inputs.fitted.fill_(1)
        present = float(self.unit)
        if unit := scaling.value_unit(experience.reward, present if self.unit_fitted else None):
            # A larger unit keeps the values learned so far (van Hasselt et al. 2016, Pop-Art).
            for weights in self.head.parameters():
                weights.mul_(min(present / unit, 1))
            self.unit.fill_(unit)
            self.unit_fitted.fill_(1)


def dense_stack(inputs: int, hidden: list[int], activation: str, layer_norm: bool) -> nn.Sequential:
    stack = nn.Sequential()
    for width in hidden:
        stack.append(nn.Linear(inputs, width))
        if layer_norm:
            stack.append(nn.LayerNorm(width))
        stack.append(ACTIVATIONS[activation]())
        inputs = width
    return stack
