"""Adam (Kingma and Ba 2015) and target mixing, on a network's flat weights."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from valueq.compiled import Array, kernel_vectorized

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8

# An idle weight's moments decay into denormals, on which processors are many times slower.
# From these sizes that takes longer than FLUSH_PERIOD steps.
FLUSH_PERIOD = 256
NEGLIGIBLE_MOMENTS = (1e-20, 1e-32)


def adam_for(weights: Tensor, gradient: Tensor) -> Any:
    return (CompiledAdam if weights.is_cpu else TorchAdam)(weights, gradient)


class CompiledAdam:
    """For the CPU, where it takes a fiftieth of the time of torch's on a small network."""

    STATE = ("moments", "steps")

    def __init__(self, weights: Tensor, gradient: Tensor) -> None:
        self.weights, self.gradient = weights.numpy(), gradient.numpy()
        self.moments = np.zeros((2, len(gradient)), np.float32)
        self.steps = 0

    def step(self, lr: float, max_norm: float) -> None:
        self.steps += 1
        _adam(self.weights, self.gradient, self.moments, self.steps, lr, max_norm)
        if self.steps % FLUSH_PERIOD == 0:
            for moment, negligible in zip(self.moments, NEGLIGIBLE_MOMENTS, strict=True):
                moment *= np.abs(moment) > negligible

    def mix(self, other: "CompiledAdam", share: float) -> None:
        _mix(self.weights, other.weights, share)


class TorchAdam:
    """For any other device."""

    STATE = ("moments", "steps")

    def __init__(self, weights: Tensor, gradient: Tensor) -> None:
        self.weights, self.gradient = weights, gradient
        self.moments = gradient.new_zeros(2, len(gradient))
        self.steps = gradient.new_zeros(())

    def step(self, lr: float, max_norm: float) -> None:
        # The functional form, because building torch.optim.Adam takes a second of imports.
        adam(
            [self.weights[: len(self.gradient)]],
            [self.gradient],
            [self.moments[0]],
            [self.moments[1]],
            [],
            [self.steps],
            fused=True,
            grad_scale=(torch.linalg.vector_norm(self.gradient) / max_norm).clamp_(min=1),
            amsgrad=False,
            beta1=BETA1,
            beta2=BETA2,
            lr=lr,
            weight_decay=0.0,
            eps=EPSILON,
            maximize=False,
        )

    def mix(self, other: "TorchAdam", share: float) -> None:
        self.weights.lerp_(other.weights, share)


@kernel_vectorized
def _adam(
    weights: Array, gradient: Array, moments: Array, step: int, lr: float, max_norm: float
) -> None:
    """One step on the gradient clipped to `max_norm`, as torch computes it."""
    square_norm = np.float32(0)
    if max_norm < np.inf:
        for index in range(len(gradient)):
            square_norm += gradient[index] * gradient[index]
    clip = np.float32(1 / max(np.sqrt(square_norm) / max_norm, 1))
    correction = np.sqrt(1 - BETA2 ** float(step))
    size = np.float32(lr * correction / (1 - BETA1 ** float(step)))
    epsilon = np.float32(EPSILON * correction)
    first, second = moments[0], moments[1]
    for index in range(len(gradient)):
        slope = gradient[index] * clip
        mean = first[index] + np.float32(1 - BETA1) * (slope - first[index])
        square = second[index] + np.float32(1 - BETA2) * (slope * slope - second[index])
        first[index], second[index] = mean, square
        weights[index] -= size * mean / (np.sqrt(square) + epsilon)


@kernel_vectorized
def _mix(weights: Array, other: Array, share: float) -> None:
    for index in range(len(weights)):
        mixed = weights[index] + np.float32(share) * (other[index] - weights[index])
        weights[index] = other[index] if share == 1 else mixed
