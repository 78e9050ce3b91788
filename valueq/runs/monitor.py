"""Measuring a run as it goes, for TensorBoard and for choosing the best policy."""

import logging
import math
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from valueq.envs.rollout import Rollout
from valueq.errors import UsageError
from valueq.explore.discovery import Discovery
from valueq.learners import Report
from valueq.mdp.problem import Problem
from valueq.runs import policy_file
from valueq.runs.board import Board
from valueq.runs.evaluation import Score
from valueq.runs.exact import Truth
from valueq.runs.parts import Parts

log = logging.getLogger("valueq")

# Exact measures of a larger model skip reports, so that they stay cheap beside the learning.
STATES_PER_REPORT, LONGEST_STRIDE = 100, 10


class ModelRewards:
    """A checksum of a known model's rewards, which stops a resume if they have changed."""

    def __init__(self, problem: Problem | None) -> None:
        self.problem = problem

    def state(self) -> float | None:
        if self.problem is None:
            return None
        rewards = np.nan_to_num(self.problem.mdp.rewards.ravel(), posinf=0, neginf=0)
        return float(rewards @ np.sqrt(np.arange(1, len(rewards) + 1)))

    def restore(self, saved: float | None) -> None:
        now = self.state()
        if saved is not None and now is not None and not math.isclose(saved, now, rel_tol=1e-11):
            raise UsageError(
                "The rewards of the environment's model have changed since the checkpoint. Put "
                "them back, or start a new run with valueq train."
            )


class Monitor:
    """Reports, evaluates, and keeps the policy that has scored best."""

    STATE = ("discovery", "truth", "model_rewards")

    def __init__(self, parts: Parts, folder: Path) -> None:
        self.parts = parts
        self.folder = folder
        self.best = -math.inf
        self.exact: dict[str, float] = {}
        self.truth = Truth(parts.known_problem, parts.spaces) if parts.known_problem else None
        self.model_rewards = ModelRewards(parts.known_problem)
        self.reports, self.stride = 0, 1
        self.discovery = None
        self.tracks_regret = False
        if isinstance(parts.source, Rollout):
            self.stride += self.truth.problem.rows // STATES_PER_REPORT if self.truth else 0
            self.stride = min(self.stride, LONGEST_STRIDE)
            self.discovery = Discovery(parts.spaces)
            parts.source.watchers.append(self.discovery.watch)
            if self.truth and self.truth.is_small and self.truth.optimal is not None:
                parts.source.watchers.append(self.truth.watch)
                self.tracks_regret = True

    def open(self) -> Board:
        """Begins or continues the folder's curves. The caller closes the board."""
        self.best = policy_file.best_score(self.folder)
        self.board = Board(self.folder, self.parts.config, self.parts.clock.step + 1)
        return self.board

    def report(self, speed: float) -> Report:
        """Logs and returns the measurements since the last report."""
        parts = self.parts
        report = {**parts.source.report(), **parts.learner.report(), **self._exploration()}
        report["time/steps_per_second"] = speed
        self.reports += 1
        is_last = parts.clock.step >= parts.clock.steps
        if self.truth and self.truth.is_small and (is_last or self.reports % self.stride == 0):
            report |= self._against_truth(self.truth)
        self.board.log(parts.clock.step, report)
        return report

    def evaluate_periodically(self) -> None:
        """Scores the policy during training, and ends the run if it has reached its target."""
        source = self.parts.source
        if not isinstance(source, Rollout) or not source.lends_its_instance:
            self._evaluate_briefly()
            return
        with source.paused():
            self._evaluate_briefly()
        if not source.envs.continued:
            self.parts.learner.cut_episodes()

    def _evaluate_briefly(self) -> None:
        settings = self.parts.eval
        score = self._evaluate(min(settings.episodes, settings.periodic_episodes), stop_if_cut=True)
        if settings.target is not None and score.mean >= settings.target:
            # A few episodes can be lucky, so the full number must agree.
            full = self.parts.evaluator.score(self.parts.learner.estimate(), settings.episodes)
            if full.mean >= settings.target:
                self.parts.clock.finish()

    def conclude(self) -> dict[str, Any]:
        """Runs the final evaluation, and returns it with all else that goes into result.json."""
        score = self._evaluate(self.parts.eval.episodes, stop_if_cut=False)
        outcome = {"eval": score.summary(), **self.parts.learner.conclusion()}
        if self.truth and self.parts.learner.NEEDS_DATA:  # A planner says so itself.
            q = self.truth.table(self.parts.learner.estimate())
            if note := self.truth.problem.time_limit_warning(q):
                outcome["warning"] = " ".join(filter(None, [outcome.get("warning"), note]))
        for tag, value in (self.exact | self._exploration()).items():
            section, _, name = tag.partition("/")
            if section != "train":
                outcome.setdefault(section, {})[name] = value
        for warning in (outcome.get("warning"), score.cut and score.cut_note()):
            if warning:
                log.warning(warning)
        return outcome

    def _exploration(self) -> dict[str, float]:
        report = self.discovery.report() if self.discovery else {}
        return report | (
            {"explore/regret": self.truth.regret} if self.truth and self.tracks_regret else {}
        )

    def _against_truth(self, truth: Truth) -> dict[str, float]:
        self.exact = truth.measure(self.parts.learner)
        if not self.parts.source.plays_episodes and "model/policy_value" in self.exact:
            self.exact["train/return"] = self.exact["model/policy_value"]
        return self.exact

    def _evaluate(self, episodes: int, stop_if_cut: bool) -> Score:
        parts, q = self.parts, self.parts.learner.estimate()
        score = parts.evaluator.score(q, episodes, stop_if_cut)
        report: Report = {"eval/return": score.mean, "eval/episode_length": fmean(score.lengths)}
        if not parts.source.plays_episodes:
            report["train/episode_length"] = report["eval/episode_length"]
        if self.truth and not self.truth.is_small:
            report |= self._against_truth(self.truth)
        if self.truth and self.truth.problem.mdp.grid:
            from valueq.runs.picture import values_and_policy

            if picture := values_and_policy(self.truth.problem.mdp, self.truth.table(q)):
                report["values_and_policy"] = picture
        self.board.log(parts.clock.step, report)
        if score.mean >= self.best:
            policy_file.save(self.folder, "best", parts.spaces, q, score=score.mean)
            self.best = score.mean
        return score
