"""Sources that use a known model in place of playing episodes."""

import numpy as np

from valueq.clock import Clock
from valueq.compiled import Array
from valueq.envs.source import Source
from valueq.errors import UsageError
from valueq.mdp.problem import Problem
from valueq.spaces import Spaces
from valueq.spaces.grid import Grid
from valueq.transitions import CUT, TERMINATED, Actor, Transitions

LONGEST_BLOCK = 4096


class Iterations(Source):
    """For planners, which hold the whole model: a step is one iteration, and brings no data."""

    counts_iterations = True

    def __init__(self, spaces: Spaces, clock: Clock) -> None:
        self.clock = clock
        self._nothing = Transitions.zeros(0, spaces)

    def collect(self, act: Actor, steps: int) -> Transitions:
        self.clock.step += 1
        return self._nothing


class Draws(Source):
    """A generative model: takes every legal pair in turn, and draws one outcome of it."""

    STATE = ("rng",)

    def __init__(
        self, problem: Problem, spaces: Spaces, clock: Clock, rng: np.random.Generator
    ) -> None:
        if problem.horizon:
            raise UsageError("source=draws has no time within an episode. Unset algo.horizon.")
        self.mdp, self.gamma = problem.mdp, problem.gamma
        self.spaces = spaces
        self.clock = clock
        self.rng = rng
        self._grid = Grid(spaces.observations)
        self._pairs = np.flatnonzero(self.mdp.legal)
        # Each pair's probabilities sum to 1, so the k-th legal pair owns [k, k + 1) of this.
        is_legal = self.mdp.legal.ravel()[self.mdp.pair_of_outcomes()]
        self._running_sum = np.cumsum(self.mdp.probability * is_legal)

    def collect(self, act: Actor, steps: int) -> Transitions:
        mdp, block = self.mdp, Transitions.zeros(min(steps, LONGEST_BLOCK), self.spaces)
        turn = (self.clock.step + np.arange(len(block))) % len(self._pairs)
        pair = self._pairs[turn]
        outcome = self._running_sum.searchsorted(turn + self.rng.random(len(block)), "right")
        outcome = outcome.clip(mdp.first[pair], mdp.first[pair + 1] - 1)
        block.obs[:] = self._grid.rows(pair // mdp.actions)
        block.action[:] = pair % mdp.actions
        block.reward[:] = self._rewards(pair, outcome)
        block.discount[:] = np.where(mdp.ends[outcome], 0, self.gamma)
        block.next_obs[:] = self._grid.rows(mdp.successor[outcome])
        block.next_legal[:] = mdp.legal[mdp.successor[outcome]]
        block.ended[:] = np.where(mdp.ends[outcome], TERMINATED, CUT)
        self.clock.step += len(block)
        return block

    def _rewards(self, pair: Array, outcome: Array) -> Array:
        mdp = self.mdp
        by_outcome = mdp.outcome_rewards
        rewards = mdp.rewards.ravel()[pair] if by_outcome is None else by_outcome[outcome]
        if mdp.reward_noise is None:
            return rewards
        return self.rng.normal(rewards, mdp.reward_noise.ravel()[pair])
