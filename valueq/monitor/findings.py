"""What is wrong with a finished run. A finding is a line with evidence and a thing to try."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from valueq.bellman.targets import future_steps
from valueq.compiled import Array
from valueq.monitor.aliasing import aliased
from valueq.monitor.evaluation import Evaluator, RandomQ, Score
from valueq.monitor.ranges import Ranges
from valueq.qfunctions import QFunction
from valueq.spaces import Spaces
from valueq.transitions import TERMINATED

RANDOM_EPISODES, PERIODIC_EPISODES, SURE = 20, 10, 3.0  # The last is in standard errors.
# Telling a policy from a random one may take this share of the run's steps.
TRIAL_SHARE = 0.1
# A change counts if it is this share of all that the policy has gained over a random one.
LARGE_CHANGE = 0.25
LATE, FEWEST_STEPS, MOST_NAMES = 0.8, 1000, 5


@dataclass
class Findings:
    """`score` is the final evaluation, and `curves` has rows of (step, value) by tag. `best` opens
    the best-evaluated policy. A run with no environment has neither a score nor an evaluator.
    `extras` names those of "bonus" and "init" that add their values to Q."""

    spaces: Spaces
    q: QFunction
    gamma: float
    steps: int
    extras: set[str]
    ranges: Ranges
    curves: dict[str, Array]
    evaluator: Evaluator | None
    score: Score | None
    best: Callable[[], QFunction]

    def all(self) -> list[str]:
        checks = [self._no_reward, self._runaway_values, self._constant_inputs]
        if self.score:
            checks += [self._like_random, self._far_below_best, self._improving, self._aliasing]
        return [line for check in checks for line in check()]

    @cached_property
    def against_random(self) -> tuple[Score, Score]:
        """The policy's score and a random one's, on more episodes until the two are told apart."""
        assert self.evaluator and self.score
        evaluator, ours = replace(self.evaluator, max_steps=self.score.max_steps), self.score
        budget = max(TRIAL_SHARE * self.steps, sum(ours.lengths))
        episodes = min(RANDOM_EPISODES, len(ours.returns))
        while True:
            theirs = evaluator.score(RandomQ(evaluator.spaces, ours.seed), episodes)
            if episodes > len(ours.returns):
                ours = evaluator.score(self.q, episodes)
            budget -= (spent := sum(theirs.lengths) + sum(ours.lengths[:episodes]))
            is_clear = abs(ours.mean - theirs.mean) >= SURE * _error(ours, theirs)
            if is_clear or budget < 2 * spent:
                return ours, theirs
            episodes = min(4 * episodes, int(episodes * budget / spent))

    @property
    def gained(self) -> float:
        ours, theirs = self.against_random
        return ours.mean - theirs.mean

    @property
    def further(self) -> str:
        return "more steps" if "bonus" in self.extras else "bonus=rnd"

    def _no_reward(self) -> Iterator[str]:
        if not self.ranges.rewards.any():
            yield (
                f"No reward was ever seen: all {self.ranges.steps:,} steps paid 0. Check the "
                f"reward, or explore further with {self.further}."
            )

    def _like_random(self) -> Iterator[str]:
        ours, theirs = self.against_random
        is_within_noise = self.gained <= 2 * _error(ours, theirs)
        if self.gained > 0 and not (is_within_noise and len(theirs.returns) >= RANDOM_EPISODES):
            return
        yield (
            f"The policy is no better than random: {ours.mean:.4g} against {theirs.mean:.4g}, over "
            f"{len(theirs.returns):,} episodes{', which may be luck' * (self.gained > 0)}. Try "
            "more steps, and check that the actions change "
            "the reward and that the observation holds what matters."
        )
        if (length := max(ours.lengths)) > 2 * (horizon := future_steps(self.gamma)):
            yield (
                f"The discount may be too short: algo.gamma={self.gamma:g} looks about "
                f"{horizon:,.0f} steps ahead, and an episode took {length:,}. If actions pay off "
                f"later than that, try algo.gamma={1 - 1 / min(length, 10_000):.4f}."
            )
        (lowest, highest), terminations = self.ranges.rewards, self.ranges.terminations
        # In a task that never ends, reaching the limit is no fault.
        if TERMINATED not in ours.endings and (terminations or lowest == highest):
            yield (
                f"Every episode hit the time limit, at {max(ours.lengths):,} steps; in training, "
                f"{terminations:,} ended before it. If there is a goal to reach, raise "
                f"env.max_episode_steps, or try {self.further}."
            )

    def _runaway_values(self) -> Iterator[str]:
        if "train/q_mean" not in self.curves or not self.ranges.steps:
            return
        value, steps = self.curves["train/q_mean"][-1, 1], future_steps(self.gamma)
        steps = self.spaces.observations.horizon or (steps if self.gamma < 1 else self.steps)
        low, high = np.sort([*self.ranges.rewards, 0.0])[[0, -1]] * steps
        # Where there is no reward, Q is a network's first guess.
        slack = (100 if self.extras else 0.25) * (high - low) or 100 * steps
        if not low - slack <= value <= high + slack:
            yield (
                f"Q is beyond what the rewards allow: its mean is {value:.3g}, and they add up to "
                f"{low:.3g} at least and {high:.3g} at most. Learning has diverged. Lower algo.lr "
                "or algo.gamma, or use a target network with a longer target.period."
            )

    def _constant_inputs(self) -> Iterator[str]:
        single, columns = self.spaces.single, self.ranges.constant()
        if len(columns) and self.ranges.steps >= FEWEST_STEPS and single.own_size > 1:
            names = [
                f"{self.spaces.column_name(column)} was always {self.ranges.low[column]:g}"
                for column in columns[:MOST_NAMES]
            ]
            more = f", and {len(columns) - len(names)} more" * (len(columns) > len(names))
            yield (
                f"An input is constant: {', '.join(names)}{more}. If it should vary, check what "
                "sets it. If it may vary later, the policy has not learned what to do then."
            )

    def _far_below_best(self) -> Iterator[str]:
        assert self.evaluator and self.score
        step, highest = max(self.curves["eval/return"], key=lambda point: point[1])
        random = self.against_random[1].mean
        # Beside a random policy that does very badly, any loss would look small.
        large = min(
            LARGE_CHANGE * (highest - random), max(abs(highest), float(np.std(self.score.returns)))
        )
        if highest - self.score.mean > large > 0:
            # The best of several short evaluations flatters, so it must show that again.
            best = self.evaluator.score(self.best(), len(self.score.returns))
            lost = best - self.score
            if lost.mean > max(large, SURE * lost.error):
                yield (
                    f"The final policy is far below the best: {self.score.mean:.4g} against "
                    f"{best.mean:.4g} at step {step:,.0f}. Use that one, with which=best, or lower "
                    "algo.lr."
                )

    def _improving(self) -> Iterator[str]:
        assert self.score
        curve, mean = self.curves["eval/return"], self.score.mean
        earlier = curve[curve[:, 0] <= LATE * self.steps, 1]
        if len(earlier) < 3 or self.gained <= 0:
            return
        # The few episodes of the earlier evaluations may all have been unlucky ones.
        noise = float(np.std(self.score.returns)) / math.sqrt(PERIODIC_EPISODES)
        if mean - earlier.max() > max(LARGE_CHANGE * self.gained, 2 * noise):
            yield (
                f"It was still improving at the end: {mean:.4g}, from at most {earlier.max():.4g} "
                f"in the first {LATE:.0%} of the run. Go on with: valueq resume RUN "
                f"steps={2 * self.steps}"
            )

    def _aliasing(self) -> Iterator[str]:
        assert self.evaluator
        if self.evaluator.spaces is not self.spaces:
            return
        if found := aliased(self.evaluator, self.q, self.gamma, self.steps):
            seen, lag = found
            yield (
                f"The same observation needs different actions: at {seen}, the better one depends "
                f"on what was seen {lag} step{'s' * (lag > 1)} before. Add that to the "
                f"observation, or set env.history={lag + 1}."
            )


def _error(one: Score, other: Score) -> float:
    return math.hypot(one.error, other.error)
