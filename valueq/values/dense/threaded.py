"""The dense engine on several cores, each of which takes a share of the batch."""

import copy
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from valueq.compiled import Array
from valueq.values.dense.engine import DenseEngine

# A vector register holds this many samples, so a smaller share takes as long.
SMALLEST_SHARE = 16


class ThreadedEngine(DenseEngine):
    """Its lanes are engines on the same weights, with workspaces and gradients of their own.

    BLAS's own threads would share out the large products alone, and none of a convolution.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._threads = self.neural.compute.threads or 1
        self._pool = ThreadPoolExecutor(self._threads)
        self._lanes: list[DenseEngine] = []
        self._trained_lanes = 0

    def outputs(self, obs: Array) -> Array:
        return np.concatenate(self._share_out(DenseEngine.outputs, obs))

    def forward(self, obs: Array) -> Array:
        return np.concatenate(self._share_out(DenseEngine.forward, obs))

    def backward(self, gradient: Array) -> None:
        self._trained_lanes = len(self._share_out(DenseEngine.backward, gradient))
        for lane in self._lanes[: self._trained_lanes - 1]:
            self._gradient += lane._gradient

    def input_gradient(self) -> Array:
        lanes = [self, *self._lanes][: self._trained_lanes]
        return np.concatenate([DenseEngine.input_gradient(lane) for lane in lanes])

    def _share_out(self, method: Callable[[DenseEngine, Array], Any], rows: Array) -> list[Any]:
        count = min(self._threads, len(rows) // SMALLEST_SHARE)
        if count < 2:
            return [method(self, rows)]
        while len(self._lanes) < count - 1:
            self._lanes.append(self._new_lane())
        own, *others = np.array_split(rows, count)
        pending = self._pool.map(method, self._lanes, others)
        return [method(self, own), *pending]

    def _new_lane(self) -> DenseEngine:
        lane = copy.copy(self)
        lane.gradient, lane._lanes = torch.zeros_like(self.gradient), []
        lane._prepare()
        return lane
