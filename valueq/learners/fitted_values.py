"""Fitted value iteration: V is a regression, and Q is one step of lookahead under the model."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from valueq.bellman.losses import td_loss
from valueq.compiled import Array
from valueq.errors import UsageError
from valueq.learners.planning import Planner
from valueq.mdp.finite import ORDINARY_RANGE
from valueq.mdp.problem import Problem
from valueq.mdp.solver import Solver
from valueq.qfunctions import Approximator, Trainable, in_batches
from valueq.qfunctions.features import as_matrix
from valueq.qfunctions.linear import LinearQ
from valueq.settings import Count, Positive, Size
from valueq.spaces import Spaces
from valueq.spaces.grid import Grid
from valueq.transitions import Transitions

NEURAL_DEFAULTS: dict[str, Any] = {"lr": 3e-3, "batch_size": 256, "gradient_steps": 20}


class FittedSolver(Solver):
    """Each iteration regresses V onto the maximum over actions of R + gamma P V.

    It stops when V stops changing, which says nothing of the distance to V*.
    """

    def __init__(self, problem: Problem, tolerance: float, fit: Callable[[Array], Array]) -> None:
        super().__init__(problem, 0, tolerance)
        self.fit = fit
        self.q = problem.backup(self.v)

    def iterate(self) -> None:
        targets = self.problem.state_values(self.q)
        old, self.v = self.v, self.fit(targets)
        self.q = self.problem.backup(self.v)
        self.change = targets - old
        self.iterations += 1
        self.error = float(np.abs(self.v - old).max())
        self.converged = self.error <= self.tolerance
        if self.converged and self.problem.undiscounted:
            self.prefer_ending()


@dataclass(kw_only=True)
class FittedPlanner(Planner):
    """A linear V is fitted exactly, and a neural one by `gradient_steps` steps an iteration."""

    net: Approximator
    rng: np.random.Generator
    lr: Positive | None
    batch_size: Size | None
    gradient_steps: Count | None
    sweeps: int = field(default=0, init=False)

    STATE = ("solver", "v", "rng")

    def make_solver(self, tolerance: float) -> Solver:
        self.v: Trainable = self.net.build(outputs=1)
        self.obs = Grid(self.spaces.observations).every_row()
        given = {key: getattr(self, key) for key in NEURAL_DEFAULTS if getattr(self, key)}
        if not isinstance(self.v, LinearQ):
            self.v.calibrate(_rewards_as_experience(self.problem, self.spaces, self.obs))
            return FittedSolver(
                self.problem, tolerance, partial(self.descend, **NEURAL_DEFAULTS | given)
            )
        for key in given:
            raise UsageError(f"net=linear is fitted exactly, so algo.{key} needs net=standard.")
        return FittedSolver(self.problem, tolerance, _least_squares(self.v, self.obs))

    def descend(self, targets: Array, lr: float, batch_size: int, gradient_steps: int) -> Array:
        """Takes gradient steps towards the targets, and returns the network's new values."""
        actions, weights = np.zeros(batch_size, np.int64), np.ones(batch_size)
        lr *= 1 - (self.clock.step - 1) / self.clock.steps
        for rows in self.rng.integers(len(targets), size=(gradient_steps, batch_size)):
            outputs = self.v.forward(self.obs[rows])
            _, gradient, _, _ = td_loss(outputs, actions, targets[rows], weights, math.inf)
            self.v.backward(gradient)
            self.v.apply_gradient(lr)
        return in_batches(self.v, self.obs)[:, 0].astype(float)


def _rewards_as_experience(problem: Problem, spaces: Spaces, obs: Array) -> Transitions:
    """Returns the states and ordinary rewards as a sample to calibrate a network on."""
    mdp = problem.mdp
    rewards = mdp.rewards[mdp.legal & (mdp.rewards >= -ORDINARY_RANGE * mdp.reward_size)]
    experience = Transitions.zeros(max(len(obs), len(rewards), 1000), spaces)
    experience.obs[:] = np.resize(obs, experience.obs.shape)
    experience.reward[:] = np.resize(rewards, len(experience))
    return experience


def _least_squares(v: LinearQ, obs: Array) -> Callable[[Array], Array]:
    from scipy.sparse.linalg import lsqr  # Slow to import, and needed by nothing else.

    design = as_matrix(*v.encode(obs), len(v.weights))
    weights = v.weights[:, 0]

    def fit(targets: Array) -> Array:
        residual = targets - design @ weights
        size = np.abs(residual).max() or 1  # The stopping rule of lsqr has an absolute term.
        weights[:] += size * lsqr(design, residual / size, atol=1e-12)[0]
        return design @ weights

    return fit
