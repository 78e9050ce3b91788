"""Adam (Kingma and Ba 2015), weight decay and target mixing, on a network's flat weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor
from torch.optim.adam import adam

from valueq.compiled import Array, kernel_vectorized_in_place

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8

# An idle weight's moments decay into denormals, on which processors are many times slower.
# From these sizes that takes longer than FLUSH_PERIOD steps.
FLUSH_PERIOD = 256
NEGLIGIBLE_MOMENTS = (1e-20, 1e-32)


def fastest_view(tensor: Tensor) -> Any:
    """Returns a CPU tensor as a NumPy array, which kernels take, and any other as it is."""
    return tensor.numpy() if tensor.is_cpu else tensor


class Adam:
    """On the CPU a step is one kernel, which takes a fiftieth of the time of torch's on a small
    network. On any other device it is torch's. The state is the same on both.

    Each step first shrinks the `decayed` spans of the weights by lr * `weight_decay`, as AdamW does
    (Loshchilov and Hutter 2019).
    """

    STATE = ("moments", "steps")

    def __init__(
        self,
        weights: Tensor,
        gradient: Tensor,
        epsilon: float = EPSILON,
        weight_decay: float = 0.0,
        decayed: Sequence[tuple[int, int]] = (),
    ) -> None:
        self.epsilon, self.weight_decay = epsilon, weight_decay
        self.decayed = np.array(decayed if weight_decay else (), np.int64).reshape(-1, 2)
        self.weights, self.gradient = fastest_view(weights), fastest_view(gradient)
        self.moments = fastest_view(gradient.new_zeros(2, len(gradient)))
        self.steps = 0
        self._compiled = isinstance(self.weights, np.ndarray)

    def step(self, lr: float, max_norm: float | None = None) -> None:
        """Takes one step on the gradient, clipped to the norm `max_norm`."""
        self.steps += 1
        update, kept = _adam if self._compiled else _torch_adam, 1 - lr * self.weight_decay
        update(self.weights, self.gradient, self.moments, self.decayed, max(kept, 0.0), self.steps,
               lr, max_norm or np.inf, self.epsilon)  # fmt: skip
        if self.steps % FLUSH_PERIOD == 0:
            for moment, negligible in zip(self.moments, NEGLIGIBLE_MOMENTS, strict=True):
                moment *= abs(moment) > negligible

    def mix(self, other: Adam, share: float) -> None:
        """Moves the weights `share` of the way to the other's."""
        mix: Any = _mix if self._compiled else Tensor.lerp_
        mix(self.weights, other.weights, share)


def _torch_adam(
    weights: Any, gradient: Any, moments: Any, decayed: Array, kept: float, step: int, lr: float,
    max_norm: float, eps: float,
) -> None:  # fmt: skip
    for start, end in decayed:
        weights[start:end] *= kept
    # The functional form, because building torch.optim.Adam takes a second of imports.
    adam(
        [weights[: len(gradient)]],
        [gradient],
        [moments[0]],
        [moments[1]],
        [],
        [gradient.new_full((), step - 1)],
        fused=True,
        grad_scale=(gradient.norm() / max_norm).clamp_(min=1),
        amsgrad=False,
        beta1=BETA1,
        beta2=BETA2,
        lr=lr,
        weight_decay=0.0,
        eps=eps,
        maximize=False,
    )


@kernel_vectorized_in_place
def _adam(
    weights: Array, gradient: Array, moments: Array, decayed: Array, kept: float, step: int,
    lr: float, max_norm: float, eps: float,
) -> None:  # fmt: skip
    """Shrinks the `decayed` spans, and takes one Adam step on the gradient clipped to `max_norm`,
    as torch computes it."""
    for span in range(len(decayed)):
        part = weights[decayed[span, 0] : decayed[span, 1]]
        for index in range(len(part)):
            part[index] *= np.float32(kept)
    square_norm = np.float32(0)
    if max_norm < np.inf:
        for index in range(len(gradient)):
            square_norm += gradient[index] * gradient[index]
    clip = np.float32(1 / max(np.sqrt(square_norm) / max_norm, 1))
    correction = np.sqrt(1 - BETA2 ** float(step))
    size = np.float32(lr * correction / (1 - BETA1 ** float(step)))
    epsilon = np.float32(eps * correction)
    first, second = moments[0], moments[1]
    for index in range(len(gradient)):
        grad = gradient[index] * clip
        mean = first[index] + np.float32(1 - BETA1) * (grad - first[index])
        square = second[index] + np.float32(1 - BETA2) * (grad * grad - second[index])
        first[index], second[index] = mean, square
        weights[index] -= size * mean / (np.sqrt(square) + epsilon)


@kernel_vectorized_in_place
def _mix(weights: Array, other: Array, share: float) -> None:
    for index in range(len(weights)):
        mixed = weights[index] + np.float32(share) * (other[index] - weights[index])
        weights[index] = other[index] if share == 1 else mixed
