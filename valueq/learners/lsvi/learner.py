"""Collect, then regress Q onto its own Bellman targets; and again."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from valueq.bellman.losses import td_loss
from valueq.bellman.targets import td_targets
from valueq.clock import Clock
from valueq.compiled import Array
from valueq.errors import RunError, UsageError
from valueq.explore.dithering import Exploration
from valueq.learners import Learner, Report, require_an_update
from valueq.learners.lsvi.counts import CountRegression
from valueq.learners.lsvi.regression import Regression, Round
from valueq.learners.lsvi.ridge import RidgeRegression
from valueq.learners.tally import Tally
from valueq.mdp.problem import Problem
from valueq.qfunctions import QFunction, in_batches
from valueq.qfunctions.features import Features
from valueq.qfunctions.table import has_cells
from valueq.replay.ring import Ring
from valueq.rewards import RewardSizes
from valueq.settings import Count, NonNegative, Positive, Share
from valueq.spaces import Spaces
from valueq.transitions import Transitions

DEFAULT_RIDGE = 1e-2
PLAIN_SWEEPS = 2000
# The default tolerances: a share of the reward scale while exploring, and else of each value.
EXPLORING_TOLERANCE, RELATIVE_TOLERANCE = 1e-3, 1e-9
# A round over more rows than this waits for one new step for each ROWS_PER_STEP of them.
FREE_ROWS, ROWS_PER_STEP = 1000, 25
# A table counts as thinly covered until it has this many steps for each pair tried.
STEPS_PER_PAIR = 200


@dataclass
class LeastSquares(Learner):
    """Fits Q in rounds: every `train_every` steps and, with `per_episode`, as episodes end.

    On a table with many sweeps this plans on the counted model. `optimism` makes it UCBVI
    (Azar et al. 2017) or LSVI-UCB (Jin et al. 2020), and `noise` RLSVI (Osband et al. 2016).
    `pessimism` subtracts the bonus, as is right for a log (Jin et al. 2021).
    """

    spaces: Spaces
    clock: Clock
    rng: np.random.Generator
    features: Features
    explore: Exploration
    reward_sizes: RewardSizes
    copies: int
    gamma: Share
    train_every: Count
    sweeps: Count | None
    per_episode: bool = False
    tolerance: NonNegative | None = 0.0
    ridge: NonNegative | None = None
    window: Count | Literal["newest", "all"] = "all"
    max_transitions: Count | Literal["auto"] | None = None
    optimism: NonNegative = 0.0
    noise: NonNegative = 0.0
    pessimism: NonNegative | None = None
    reward_scale: Positive | None = None

    STATE = ("regression", "recent", "tally", "updates", "since", "reward_scale", "rng")
    REPLAYS = True

    def __post_init__(self) -> None:
        self.horizon = self.spaces.observations.horizon
        if bool(self.horizon) == bool(self.sweeps):
            raise UsageError("Set algo.sweeps or algo.horizon, which sweeps once for each step.")
        if self.pessimism is not None and (self.optimism or self.noise):
            raise UsageError("algo.pessimism does not go with optimism or noise. Use algo=lsvi.")
        self.need = "own actions" if self.optimism or self.noise else "transitions"
        self.wants_episode_ends = self.per_episode
        if not self.per_episode:
            require_an_update(self.clock.steps, self.train_every, "algo.train_every")
        self.regression: Regression
        if has_cells(self.features):
            self.regression = CountRegression(self.features, self.ridge or 0.0)
        else:
            ridge = DEFAULT_RIDGE if self.ridge is None else self.ridge
            most_rows = self.max_transitions if self.window == "all" else None
            self.regression = RidgeRegression(self.features, ridge, most_rows)
        one_round = math.ceil(self.train_every / self.copies) * self.copies
        window = one_round if self.window == "newest" else self.window
        self.recent = None if window == "all" else Ring(self.spaces, window, self.copies)
        self.tally = Tally()
        self.since = 0
        self.follows_rewards = self.reward_scale is None

    def act(self, obs: Array, legal: Array) -> Array:
        return self.explore.choose(self.regression.values(obs), legal)

    def steps_wanted(self) -> int:
        return self.train_every - self.since

    def learn(self, block: Transitions) -> None:
        if len(block):
            self.update_reward_scale(block)
            self.measure(block)
            (self.regression if self.recent is None else self.recent).add(block)
        self.since += len(block) or self.steps_wanted()  # A log's later steps bring no data.
        if self.since >= self.train_every or self.replans_after(block):
            if self.recent is not None:
                self.regression.clear()
                self.regression.add(self.recent.filled())
            self.regression.fit(self.round(), self.rng)
            self.since = 0
            self.updates += 1

    def update_reward_scale(self, block: Transitions) -> None:
        sizes = self.reward_sizes
        if not self.follows_rewards:
            self.reward_scale = max(self.reward_scale or 0, float(block.reward.max()))
        elif sizes.highest or sizes.lowest:
            scale = max(sizes.prize, sizes.highest)
            if self.reward_scale is None:  # So far, Q was all optimism or noise at a scale of 1.
                self.regression.rescale(scale)
            elif self.may_be_lured():
                scale = max(scale, self.reward_scale)
            self.reward_scale = scale

    def may_be_lured(self) -> bool:
        """Returns whether one size of reward is all that a still thinly covered table has paid.

        Collecting it again and again then says nothing of what lies further on.
        """
        sizes = self.reward_sizes
        is_early = self.clock.step < STEPS_PER_PAIR * self.regression.pairs_tried()
        return is_early and max(sizes.highest, -sizes.lowest) < 2 * sizes.typical

    def replans_after(self, block: Transitions) -> bool:
        """Returns whether an episode has ended, and enough steps have come to pay for a round."""
        rows = self.regression.rows_held() if self.max_transitions else 0
        is_affordable = rows <= FREE_ROWS + ROWS_PER_STEP * self.since
        return self.per_episode and is_affordable and bool(block.ended.any())

    def round(self) -> Round:
        scale, tolerances = self.reward_scale or 1.0, (self.tolerance or 0.0, 0.0)
        if self.tolerance is None:
            explores = self.optimism or self.noise
            tolerances = (EXPLORING_TOLERANCE * scale if explores else 0.0), RELATIVE_TOLERANCE
        pessimism = self.pessimism and self.pessimism * self.reward_sizes.typical
        return Round(self.gamma, self.horizon, self.sweeps or 0, *tolerances, scale,
                     self.optimism, self.noise, pessimism)  # fmt: skip

    def measure(self, block: Transitions) -> None:
        """Records the TD errors of new transitions, before they are fitted."""
        next_q = self.regression.values(block.next_obs)
        targets = td_targets(block.reward, block.discount, next_q, next_q, block.next_legal)
        q, weights = self.regression.values(block.obs), np.ones(len(block))
        loss, _, values, errors = td_loss(q, block.action, targets, weights, np.inf)
        if not np.isfinite(loss):
            raise RunError(f"the loss is {loss} after round {self.updates}: learning diverged")
        self.tally.add(loss, values, errors)

    def estimate(self) -> QFunction:
        plain = replace(self.round(), optimism=0, noise=0, sweeps=PLAIN_SWEEPS, tolerance=0.0,
                        relative_tolerance=RELATIVE_TOLERANCE)  # fmt: skip
        return self.regression.estimate(plain if self.optimism or self.noise else None)

    def report(self) -> Report:
        coverage = self.regression.coverage(None, None)
        return {**self.tally.report(), **self.explore.report(), **coverage}

    def against_model(self, problem: Problem, obs: Array, relevant: Array) -> dict[str, float]:
        """Measures coverage, and how far the regression is from the exact backup."""
        before = in_batches(self.regression.previous(), obs)
        error = in_batches(self.regression, obs) - problem.backup(problem.state_values(before))
        return {
            **self.regression.coverage(obs, relevant),
            "lsvi/regression_error": float(np.abs(error[relevant]).max()),
        }
