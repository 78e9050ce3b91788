"""The torch engine on a GPU. Only observations go to it, and only output rows come back."""

from torch import Tensor

from valueq.compiled import Array
from valueq.values.torch_engine import TorchEngine


class CudaEngine(TorchEngine):
    def _tensors(self, obs: Array) -> list[Tensor]:
        return [part.to(self.weights.device) for part in super()._tensors(obs)]

    def _in_units(self, outputs: Tensor) -> Array:
        return super()._in_units(outputs.cpu())
