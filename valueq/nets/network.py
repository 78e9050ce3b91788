"""A Q-network as a torch module: it owns the weights, and is what gets saved and exported."""

from typing import Any

import torch
from torch import Tensor, nn

from valueq.compiled import Array
from valueq.nets import scaling
from valueq.nets.inputs import Inputs
from valueq.nets.modules import Pairs, StackedLinear, can_rescale_inputs
from valueq.spaces import Observations

LINEAR_LAYERS = (nn.Linear, StackedLinear)


class Network(nn.Module):
    """inputs -> layers, times `unit`.

    The layers work on values of about a reward's size, and `unit` turns them into the
    environment's units. A change of scale at either end is folded into the layer beside it, so
    what has been learned stays as it is (after Pop-Art, van Hasselt et al. 2016).
    """

    unit: Tensor
    unit_fitted: Tensor

    def __init__(self, inputs: Inputs, layers: list[nn.Module], outputs: int) -> None:
        super().__init__()
        self.inputs = inputs
        self.layers = nn.Sequential(*layers)
        self.outputs = outputs
        self.register_buffer("unit", torch.tensor(1.0))
        self.register_buffer("unit_fitted", torch.tensor(0.0))

    def forward(self, *parts: Tensor) -> Tensor:
        return self.layers(self.inputs(*parts)).reshape(-1, self.outputs) * self.unit

    def hidden_weights(self) -> list[Tensor]:
        """Returns the trained weights of each convolution and linear layer but the last."""
        kinds = (*LINEAR_LAYERS, nn.Conv2d)
        weights = [each.weight for each in self.modules() if isinstance(each, kinds)]
        return [each for each in dict.fromkeys(weights[:-1]) if each.requires_grad and each.is_leaf]

    @torch.no_grad()
    def fit_inputs(self, obs: Array, observations: Observations, may_shrink: bool = False) -> None:
        inputs = self.inputs
        first: Any = next(layer for layer in self.layers if not isinstance(layer, Pairs))
        if not len(inputs.quantities) or (inputs.fitted and not can_rescale_inputs(first, self)):
            return
        columns = observations.columns(obs)
        means, spreads, has_range = scaling.input_scales(columns, observations)
        may_shrink = may_shrink and bool(inputs.fitted)
        if may_shrink:
            spreads = scaling.without_tails(columns, spreads)
        centre, spread = (torch.from_numpy(each).to(inputs.scales) for each in (means, spreads))
        old_centre, old_gain = inputs.scales.clone()
        if inputs.fitted:
            changed = spread * old_gain > scaling.OUTGROWN_INPUT
            if may_shrink:
                varies = torch.from_numpy(has_range).to(changed)
                changed |= varies & (spread * old_gain < 1 / scaling.OUTGROWN_INPUT)
            centre = centre.where(changed, old_centre)
            spread = spread.where(changed, 1 / old_gain)
            weight = first.weight[..., : len(inputs.quantities)]
            first.bias += weight @ ((centre - old_centre) * old_gain)[inputs.quantities]
            weight *= (spread * old_gain)[inputs.quantities]
        inputs.scales.copy_(torch.stack([centre, 1 / spread]))
        inputs.fitted.fill_(1)

    @torch.no_grad()
    def fit_unit(self, rewards: Array, least: float, may_shrink: bool = False) -> None:
        present = float(self.unit)
        fitted = present if self.unit_fitted else 0.0
        if unit := scaling.value_unit(rewards, least, fitted, may_shrink):
            head = [layer for layer in self.layers if isinstance(layer, LINEAR_LAYERS)][-1]
            # What was learned before any reward has no unit, so it takes on the new one.
            for weights in head.parameters() if self.unit_fitted else ():
                weights.mul_(present / unit)
            self.unit.fill_(unit)
            self.unit_fitted.fill_(1)

    def scale_down(self, rewards: Array, least: float) -> None:
        """Shrinks the unit as `fit_unit` would, but lets the values shrink with it.

        The policy stays, and the errors that were made at the old scale are forgotten.
        """
        present = float(self.unit)
        if unit := scaling.value_unit(rewards, least, present, may_shrink=True):
            self.unit.fill_(min(unit, present))
