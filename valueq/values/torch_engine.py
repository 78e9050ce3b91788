"""Runs any network on any device, by autograd."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.optim.adam import adam

from valueq.compiled import Array
from valueq.values.engine import BETA1, BETA2, EPSILON, Engine
from valueq.values.network import Network

if TYPE_CHECKING:
    from valueq.values.neural import Neural


class TorchEngine(Engine):
    def __init__(self, network: Network, neural: "Neural") -> None:
        super().__init__(network.eval(), neural)
        self._trained = self.weights[: len(self.gradient)]
        self._adam_step = self.weights.new_zeros(())
        for weight in self.parameters:
            layout = weight.shape, weight.stride(), weight.storage_offset()
            weight.grad = self.gradient.as_strided(*layout)

    def values(self, obs: Array) -> Array:
        with torch.inference_mode():
            return self.network(self._tensor(obs)).cpu().numpy()

    def forward(self, obs: Array) -> Array:
        with torch.enable_grad():
            self._outputs = self.network(self._tensor(obs))
        return self._outputs.numpy(force=True)

    def _descend(self, gradient: Array, lr: float, max_norm: float) -> None:
        self.gradient.zero_()
        self._outputs.backward(self._tensor(gradient) / self.network.unit.square())
        excess = (torch.linalg.vector_norm(self.gradient) / max_norm).clamp_(min=1)
        # The functional form, because building torch.optim.Adam takes a second of imports.
        adam(
            [self._trained],
            [self.gradient],
            [self.moments[0]],
            [self.moments[1]],
            [],
            [self._adam_step.fill_(self.updates - 1)],
            fused=True,
            grad_scale=excess,
            amsgrad=False,
            beta1=BETA1,
            beta2=BETA2,
            lr=lr,
            weight_decay=0.0,
            eps=EPSILON,
            maximize=False,
        )

    def _tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, device=self.weights.device)
