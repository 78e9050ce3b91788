"""Runs a dense network in compiled code, in place on the module's own weights."""

from functools import partial
from typing import Any

import numpy as np
import torch

from valueq.compiled import Array, entry_point
from valueq.nets.engines.base import Engine
from valueq.nets.engines.dense import passes
from valueq.nets.engines.dense.plan import plan
from valueq.qfunctions.readout import PLAIN

MOST_WORKSPACES = 8


class DenseEngine(Engine):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._observations = self.design.observations
        self._plan = plan(
            self.network, self.gradient, self._observations.classes, self.tracks_inputs
        )
        self._width = self.network.outputs
        self._weights, self._gradient = self.weights.numpy(), self.gradient.numpy()
        # Training has workspaces of its own, so that `outputs` may run before `backward`.
        self._training: dict[int, Array] = {}
        self.outputs, self.forward = partial(self._run, {}), partial(self._run, self._training)
        if self.readout == PLAIN:
            self.values = self.outputs  # type: ignore[method-assign]
        self._grads = self._scratch = self._workspace(0)
        fixed = self._plan.steps, self._plan.layout, self._plan.classes, self._plan.scales
        matrix, self._row_shape = np.zeros((4, 4), np.float32), (self._observations.size,)
        strided = matrix[:, ::2]  # So that a batch's fields need no copy.
        compiled = entry_point(passes.forward, *fixed, self._weights, strided, matrix, matrix)
        self._forward = partial(compiled, *fixed, self._weights)

    def backward(self, gradient: Array) -> None:
        work = self._training[len(gradient)]
        if self._grads.shape != work.shape:
            self._grads, self._scratch = (self._workspace(len(gradient)) for _ in range(2))
        grads, scratch = self._grads, self._scratch.reshape(-1)
        plan = self._plan
        passes.backward(
            plan.steps, plan.layout, self._weights, gradient, work, grads, scratch, self._gradient
        )
        for encoder in plan.encoders:
            encoder.backward(work, grads)

    def input_gradient(self) -> Array:
        return self._grads[: self.network.inputs.width].T.copy()

    def _run(self, workspaces: dict[int, Array], obs: Array) -> Array:
        """Returns the outputs, and leaves the activations in the workspace for this batch size."""
        if (work := workspaces.get(len(obs))) is None:
            if len(workspaces) >= MOST_WORKSPACES:
                workspaces.clear()
            work = workspaces[len(obs)] = self._workspace(len(obs))
        plan, outputs = self._plan, np.empty((len(obs), self._width), np.float32)
        if plan.encoders:
            for encoder, field in zip(plan.encoders, self._observations.images, strict=True):
                encoder.forward(self._observations.part(obs, field), work)
            obs = self._observations.columns(obs)
        columns = np.asarray(obs, np.float32)
        if columns.shape[1:] != self._row_shape:
            raise ValueError(f"observations have the shape {obs.shape}, not one row for each")
        self._forward(columns, work, outputs)
        return outputs

    def _workspace(self, batch: int) -> Array:
        # From torch, which aligns to a cache line; NumPy does not.
        return torch.zeros(self._plan.rows, batch * self._plan.repeats).numpy()
