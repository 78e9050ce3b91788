"""Learners that are given the model."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from valueq.bellman.targets import NO_ACTION
from valueq.clock import Clock
from valueq.compiled import Array
from valueq.errors import RunError, UsageError
from valueq.learners import Learner, Report
from valueq.learners.tally import HISTOGRAM_SAMPLES
from valueq.mdp import reach
from valueq.mdp.problem import Problem
from valueq.mdp.solver import Solver
from valueq.qfunctions import QFunction
from valueq.qfunctions.features import OneHot
from valueq.qfunctions.table import Table, just_below
from valueq.settings import CountOrZero, Positive
from valueq.spaces import Spaces
from valueq.transitions import Transitions

# The default tolerance, as a share of an ordinary reward.
RELATIVE_TOLERANCE = 1e-6


@dataclass
class Planner(Learner):
    """Value and policy iteration. One step of the run is one iteration."""

    problem: Problem
    spaces: Spaces
    clock: Clock
    tolerance: Positive | None
    sweeps: CountOrZero | None = 0

    STATE: ClassVar[tuple[str, ...]] = ("solver",)
    need = "model"

    def __post_init__(self) -> None:
        if self.problem.undiscounted:
            _require_an_end(self.problem)
        self.solver = self.make_solver(
            self.tolerance or RELATIVE_TOLERANCE * self.problem.mdp.reward_size
        )

    def make_solver(self, tolerance: float) -> Solver:
        return Solver(self.problem, self.sweeps, tolerance)

    def learn(self, block: Transitions) -> None:
        self.solver.iterate()
        self.updates = self.solver.iterations
        if not np.isfinite(self.solver.change.sum()):
            raise RunError(f"the values are not finite on iteration {self.updates}")

    def steps_wanted(self) -> int:
        return 0 if self.solver.converged else 1

    def estimate(self) -> QFunction:
        q, legal = self.solver.q, self.problem.legal
        if not legal.all():
            best = np.where(legal.any(axis=1), self.problem.state_values(q), np.inf)
            q = np.where(legal, q, np.minimum(q, just_below(best)[:, None]))
        return Table(OneHot(self.spaces), q)

    def report(self) -> Report:
        change: Array = self.solver.change
        return {
            "train/td_error": max(change.max(), -change.min()),
            "train/loss": 0.5 * float(change @ change) / len(change),
            "train/q_mean": self.solver.v.mean(),
            "train/td_errors": change[:: 1 + len(change) // HISTOGRAM_SAMPLES],
        }

    def conclusion(self) -> dict[str, Any]:
        solver = self.solver
        outcome: dict[str, Any] = {"converged": solver.converged, "value_error": solver.error}
        if not solver.converged:
            cure = "Raise steps or algo.tolerance."
            if self.problem.undiscounted:
                cure += " At gamma 1, a policy that never ends can make values grow without limit."
            outcome["warning"] = (
                f"Not converged after {solver.iterations:,} iterations: the error is up to "
                f"{solver.error:.3g}, and algo.tolerance is {solver.tolerance:g}. {cure}"
            )
        return outcome


def _require_an_end(problem: Problem) -> None:
    mdp = problem.mdp
    stuck = reach.routes(mdp, mdp.legal, reach.ending_pairs(mdp)) == NO_ACTION
    stuck &= reach.routes(mdp, mdp.legal, mdp.rewards != 0) != NO_ACTION
    if stuck.any():
        raise UsageError(
            f"algo.gamma=1 needs episodes that end, and from state {stuck.argmax()} none does. "
            "Set algo.gamma below 1, or set algo.horizon."
        )
