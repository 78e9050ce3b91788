"""Value iteration, policy iteration and all between, one iteration at a time."""

import math

import numpy as np

from valueq.bellman import planning
from valueq.bellman.targets import NO_ACTION
from valueq.compiled import Array
from valueq.errors import RunError
from valueq.mdp import reach
from valueq.mdp.problem import Problem

# Sweeps stop once they have cut the error to this share: the policy is about to change anyway.
# As it settles, they go on to the share of the states whose action last changed.
ENOUGH_PROGRESS = 0.03


class Solver:
    """Each iteration backs up once, and then evaluates the greedy policy by up to `sweeps` more.

    0 sweeps is value iteration, None is policy iteration with exact evaluation, and any other
    number is modified policy iteration (Puterman and Shin 1978).
    """

    STATE = ("v", "q", "change", "policy", "iterations", "error", "converged", "unsettled")

    def __init__(self, problem: Problem, sweeps: int | None, tolerance: float) -> None:
        self.problem = problem
        self.sweeps = sweeps
        self.tolerance = tolerance
        self.v = np.zeros(problem.rows)
        self.q = np.zeros(problem.legal.shape)
        self.change = np.zeros(problem.rows)
        self.policy = problem.legal.argmax(axis=1)
        self.iterations = 0
        self.error = math.inf
        self.converged = False
        self.unsettled = 1.0
        if problem.undiscounted and sweeps is None:
            # Only a policy that ends has values to improve on.
            ending = reach.routes(problem.mdp, problem.legal, reach.ending_pairs(problem.mdp))
            self.policy = np.where(ending == NO_ACTION, self.policy, ending)

    def iterate(self) -> None:
        problem = self.problem
        if self.sweeps is None:
            self.v = self._evaluate()
        elif problem.horizon and not self.sweeps:
            self.v = problem.state_values(problem.backward_induction())
        elif self.sweeps and self.iterations:
            enough = max(self.tolerance / 2, self.error * min(ENOUGH_PROGRESS, self.unsettled))
            self.v = problem.partly_evaluate(self.policy, self.v, self.sweeps, enough)
        self.iterations += 1

        old, self.q = self.v, problem.backup(self.v, out=self.q)
        self.v = problem.state_values(self.q)
        np.subtract(self.v, old, out=self.change)
        shift, self.error = problem.error_bound(old, self.v)
        self.converged = self.error <= self.tolerance
        if self.sweeps != 0:
            share, least = problem.rounding, problem.resolution(old)
            changed = planning.improve(self.q, problem.legal, self.v, share, least, self.policy)
            self.unsettled = changed / problem.rows
            if self.sweeps is None and not changed:
                self.converged = True
        if self.converged:
            # V* - old is within error / gamma of shift / gamma, so Q* is within error of this.
            self.q = problem.shifted_backup(self.q, shift / problem.gamma) if shift else self.q
            if problem.undiscounted:
                self.prefer_ending()

    def run(self, most_iterations: int) -> Solver:
        while not self.converged and self.iterations < most_iterations:
            self.iterate()
        return self

    def _evaluate(self) -> Array:
        v = self.problem.evaluate(self.policy, self.v)
        if np.isnan(v).any():
            raise RunError(
                f"from state {np.isnan(v).argmax()} the policy collects rewards for ever, so its "
                "value at gamma 1 is not finite. Set algo.gamma below 1, or set algo.horizon"
            )
        return v

    def prefer_ending(self) -> None:
        """Breaks the ties, at gamma 1, between going to the goal and putting it off for ever."""
        mdp, tolerance = self.problem.mdp, self.tolerance
        best = self.problem.state_values(self.q)
        tied = mdp.legal & (self.q >= best[:, None] - tolerance)
        route = reach.routes(mdp, tied, reach.ending_pairs(mdp))
        states = np.flatnonzero(route != NO_ACTION)
        self.q[states, route[states]] = np.nextafter(best[states], np.inf)
