"""Runs a dense network in compiled code, in place on the module's own weights."""

from typing import Any

import numpy as np
import torch

from valueq.compiled import Array
from valueq.values.dense import passes
from valueq.values.dense.plan import plan
from valueq.values.engine import Engine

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
        # By batch size. Training has its own, so that `outputs` may run before `absorb`.
        self._workspaces: dict[int, Array] = {}
        self._training: tuple[Array, ...] = ()
        self._training_batch = 0

    def outputs(self, obs: Array) -> Array:
        batch = len(obs)
        if batch not in self._workspaces:
            if len(self._workspaces) >= MOST_WORKSPACES:
                self._workspaces.clear()
            self._workspaces[batch] = self._workspace(batch)
        return self._run(obs, self._workspaces[batch])

    def forward(self, obs: Array) -> Array:
        batch = len(obs)
        if batch != self._training_batch:
            work, grads, scratch = (self._workspace(batch) for _ in range(3))
            self._training, self._training_batch = (work, grads, scratch.reshape(-1)), batch
        return self._run(obs, self._training[0])

    def backward(self, gradient: Array) -> None:
        work, grads, scratch = self._training
        plan = self._plan
        passes.backward(
            plan.steps, plan.layout, self._weights, gradient, work, grads, scratch, self._gradient
        )
        for encoder in plan.encoders:
            encoder.backward(work, grads)

    def input_gradient(self) -> Array:
        _, grads, _ = self._training
        return grads[: self.network.inputs.width].T.copy()

    def _run(self, obs: Array, work: Array) -> Array:
        plan, outputs = self._plan, np.empty((len(obs), self._width), np.float32)
        if plan.encoders:
            for encoder, field in zip(plan.encoders, self._observations.images, strict=True):
                encoder.forward(self._observations.part(obs, field), work)
            obs = self._observations.columns(obs)
        columns = obs.astype(np.float32, "C")  # One layout, so that the kernel is compiled once.
        passes.forward(plan.steps, plan.layout, plan.classes, plan.scales, self._weights,
                       columns, work, outputs)  # fmt: skip
        return outputs

    def _workspace(self, batch: int) -> Array:
        # From torch, which aligns to a cache line; NumPy does not.
        return torch.zeros(self._plan.rows, batch * self._plan.repeats).numpy()
