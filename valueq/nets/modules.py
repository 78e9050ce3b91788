"""The layers of a Q-network that torch does not have, and questions to ask of any layer."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh}


class Pairs(nn.Module):
    """Repeats each row once for every action, with the action beside it, one-hot."""

    def __init__(self, actions: int) -> None:
        super().__init__()
        self.actions = actions

    def forward(self, rows: Tensor) -> Tensor:
        actions = torch.eye(self.actions, device=rows.device).repeat(rows.shape[0], 1)
        return torch.cat([rows.repeat_interleave(self.actions, dim=0), actions], dim=1)


class Dueling(nn.Module):
    """Q = V + A - the mean of A over actions (Wang et al. 2016), for each atom. V comes first."""

    def __init__(self, atoms: int) -> None:
        super().__init__()
        self.atoms = atoms

    def forward(self, streams: Tensor) -> Tensor:
        streams = streams.unflatten(-1, (-1, self.atoms))
        value, advantages = streams[..., :1, :], streams[..., 1:, :]
        return (value + advantages - advantages.mean(dim=-2, keepdim=True)).flatten(-2)


class StackedLinear(nn.Module):
    """A linear layer for each member of an ensemble. Outputs are (member, batch, feature)."""

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(inputs)
        self.weight = nn.Parameter(torch.empty(members, outputs, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(members, outputs).uniform_(-bound, bound))

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight.mT + self.bias[:, None]


class StackedLayerNorm(nn.Module):
    def __init__(self, members: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(members, width))
        self.bias = nn.Parameter(torch.zeros(members, width))

    def forward(self, x: Tensor) -> Tensor:
        standard = nn.functional.layer_norm(x, self.weight.shape[1:])
        return standard * self.weight[:, None] + self.bias[:, None]


class Unstack(nn.Module):
    """Puts the members' outputs side by side."""

    def forward(self, x: Tensor) -> Tensor:
        return x.transpose(0, 1).flatten(1)


def is_unaltered(layer: nn.Module) -> bool:
    """Returns whether the layer has no hooks, and no `forward` but that of its class."""
    owners: Iterable[object] = (layer, *layer.parameters(recurse=False))
    hooks = ("forward_pre", "forward", "backward_pre", "backward", "post_accumulate_grad")
    return "forward" not in vars(layer) and not any(
        getattr(owner, f"_{hook}_hooks", None) for owner in owners for hook in hooks
    )


def trains_weight_and_bias(layer: nn.Module) -> bool:
    """Returns whether its parameters are a weight and a bias, both trained, and nothing else."""
    trained = {
        name: each.requires_grad and each.numel() > 0 for name, each in layer.named_parameters()
    }
    return trained == {"weight": True, "bias": True}


def shares_weights(module: nn.Module) -> bool:
    """Returns whether some parameter serves in two places, as in a repeated or a tied layer."""
    uses = [id(each) for _, each in module.named_parameters(remove_duplicate=False)]
    return len(set(uses)) < len(uses)


def can_rescale_inputs(layer: nn.Module, network: nn.Module) -> bool:
    """Returns whether new weights for this first layer can undo a shift and scale of its input."""
    return (
        type(layer) in (nn.Linear, StackedLinear)
        and is_unaltered(layer)
        and layer.bias is not None
        and not shares_weights(network)
    )


def linear(members: int, inputs: int, outputs: int) -> nn.Module:
    return nn.Linear(inputs, outputs) if members == 1 else StackedLinear(members, inputs, outputs)


def layer_norm(members: int, width: int) -> nn.Module:
    return nn.LayerNorm(width) if members == 1 else StackedLayerNorm(members, width)
