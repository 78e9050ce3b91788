"""Measuring a learner against the truth, wherever the model is known."""

import math
from functools import cached_property

import numpy as np

from valueq.compiled import Array
from valueq.errors import UsageError
from valueq.learners import Learner
from valueq.mdp import reach
from valueq.mdp.problem import ROUNDING, Problem
from valueq.mdp.solver import Solver
from valueq.qfunctions import QFunction, in_batches
from valueq.spaces import Spaces
from valueq.spaces.grid import Grid
from valueq.transitions import Transitions

# A larger model costs more to measure than to solve, so it is measured at evaluations only.
MOST_OUTCOMES_TO_REPORT = 200_000
SWEEPS, TOLERANCE, MOST_ITERATIONS = 20, 1e-10, 2000


class GroundTruth:
    """Compares Q with the model's solution, over the legal pairs that an episode can reach."""

    def __init__(self, problem: Problem, spaces: Spaces) -> None:
        self.problem = problem
        self.grid = Grid(spaces.observations)
        self.is_small = len(problem.mdp.successor) * problem.layers <= MOST_OUTCOMES_TO_REPORT
        self.regret = 0.0

    def state(self) -> dict[str, float]:
        """Returns the regret so far, and a checksum of the model's rewards."""
        rewards = np.nan_to_num(self.problem.mdp.rewards.ravel(), posinf=0, neginf=0)
        checksum = float(rewards @ np.sqrt(np.arange(1, len(rewards) + 1)))
        return {"regret": self.regret, "rewards": checksum}

    def restore(self, state: dict[str, float]) -> None:
        now = self.state()["rewards"]
        if not math.isclose(state.get("rewards", now), now, rel_tol=1e-11):
            raise UsageError(
                "The rewards of the environment's model have changed since the checkpoint. Put "
                "them back, or start a new run with valueq train."
            )
        self.regret = state["regret"]

    @cached_property
    def obs(self) -> Array:
        return self.grid.every_row()

    @cached_property
    def relevant(self) -> Array:
        mdp = self.problem.mdp
        return np.tile(mdp.legal & reach.reachable(mdp)[:, None], (self.problem.layers, 1))

    @cached_property
    def optimal(self) -> Array | None:
        """The optimal Q, or None if it is not finite."""
        problem = self.problem
        tolerance = TOLERANCE * problem.mdp.reward_size
        solver = Solver(problem, 0 if problem.horizon else SWEEPS, tolerance).run(MOST_ITERATIONS)
        return solver.q if solver.error <= 1000 * tolerance else None

    @cached_property
    def gaps(self) -> Array | None:
        """V*(s) - Q*(s, a), if the model is small enough to follow the regret on."""
        if not self.is_small or self.optimal is None:
            return None
        return self.problem.state_values(self.optimal)[:, None] - self.optimal

    def report(self) -> dict[str, float]:
        return {} if self.gaps is None else {"explore/regret": self.regret}

    def watch(self, block: Transitions) -> None:
        """Adds up V*(s) - Q*(s, a), whose expectation over an episode is that episode's regret."""
        if self.gaps is not None:
            self.regret += float(self.gaps[self.grid.timed_cells(block.obs), block.action].sum())

    def measure(self, learner: Learner) -> dict[str, float]:
        problem, q = self.problem, self.table(learner.estimate())
        value = problem.start_value(problem.evaluate(problem.greedy(q), problem.state_values(q)))
        measures = {
            "model/bellman_residual": self._distance(q, problem.backup(problem.state_values(q))),
            "model/policy_value": value,
            **learner.against_model(problem, self.obs, self.relevant),
        }
        if self.optimal is not None:
            best, states = problem.state_values(self.optimal), self.relevant.any(axis=1)
            measures |= {
                "model/q_error": self._distance(q, self.optimal),
                "model/overestimation": (problem.state_values(q) - best)[states].mean(),
                "model/optimal_value": problem.start_value(best),
                "model/policy_loss": problem.start_value(best) - value,
            }
        return {tag: float(number) for tag, number in measures.items() if np.isfinite(number)}

    def _distance(self, q: Array, other: Array) -> float:
        """Returns the largest difference, leaving out the mere rounding of a huge penalty."""
        differences = np.abs(q - other)
        return differences.max(initial=0, where=self.relevant & ~(differences < ROUNDING * abs(q)))

    def table(self, q: QFunction) -> Array:
        return in_batches(q, self.obs).astype(float)
