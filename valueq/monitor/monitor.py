"""Measuring a run as it goes, for TensorBoard and for choosing the best policy."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from valueq.clock import Clock
from valueq.learners import Learner, Report
from valueq.monitor.board import PICTURE, Board, read_curves
from valueq.monitor.chart import chart
from valueq.monitor.discovery import Discovery
from valueq.monitor.evaluation import EvalSettings, Evaluator, Score
from valueq.monitor.exact import GroundTruth
from valueq.monitor.findings import Findings
from valueq.monitor.picture import values_and_policy
from valueq.monitor.ranges import Ranges
from valueq.policy import policy_file
from valueq.qfunctions import QFunction
from valueq.sources import Source
from valueq.spaces import Spaces
from valueq.storage import replacing
from valueq.transitions import Transitions, record_type

log = logging.getLogger("valueq")

Tracker = Callable[[Transitions], None]
# Trackers get transitions in bulk, so they cost next to nothing even when a block is one step.
TRACKED_BYTES = 2**18
# Exact measures of a larger model skip reports, so that they stay cheap beside the learning.
STATES_PER_REPORT, LONGEST_STRIDE = 100, 10


@dataclass
class Monitor:
    """Shows each block to the trackers, reports, evaluates, and keeps the best policy."""

    spaces: Spaces
    clock: Clock
    source: Source
    learner: Learner
    evaluator: Evaluator | None
    settings: EvalSettings
    truth: GroundTruth | None
    trackers: list[Tracker]
    gamma: float
    extras: set[str]

    STATE = ("discovery", "truth", "ranges")

    def __post_init__(self) -> None:
        self.discovery = Discovery(self.spaces)
        self.ranges = Ranges(self.spaces)
        self.latest: dict[str, float] = {}  # The last point of each curve.
        self.trackers = [*self.trackers, self.discovery.watch, self.ranges.watch]
        self.trackers += [self.truth.watch] if self.truth else []
        self._untracked = bytearray()
        self._record = record_type(self.spaces)
        self._exact: dict[str, float] = {}
        self._reports = 0
        states = self.truth.problem.rows if self.truth and self.learner.need != "model" else 0
        self._stride = min(1 + states // STATES_PER_REPORT, LONGEST_STRIDE)

    def open(self, folder: Path, settings: dict[str, Any]) -> Board:
        """Begins or continues the folder's curves. The caller closes the board."""
        self._folder, self._best = folder, policy_file.best_score(folder)
        self._board = Board(folder, settings, self.clock.step + 1)
        return self._board

    def watch(self, block: Transitions) -> None:
        """Takes the newest block."""
        self._untracked += block.buffer
        if len(self._untracked) > TRACKED_BYTES:
            self.flush()

    def flush(self) -> None:
        """Shows the trackers the transitions that they have not seen."""
        if self._untracked:
            block = Transitions(np.frombuffer(self._untracked, self._record))
            self._untracked = bytearray()
            for track in self.trackers:
                track(block)

    def report(self, speed: float) -> Report:
        """Logs and returns the measurements since the last report."""
        report = {**self.source.report(), **self.learner.report(), **self._exploration()}
        self._reports += 1
        is_due = self.clock.step >= self.clock.steps or self._reports % self._stride == 0
        if self.truth and self.truth.is_small and is_due:
            self._exact = self.truth.measure(self.learner)
            report |= self._exact
        return self._log(report | {"time/steps_per_second": speed})

    def evaluate_periodically(self) -> None:
        """Scores the policy during training, and ends the run if it has reached its target."""
        settings, target = self.settings, self.settings.target
        if not self.evaluator:
            return
        with self.source.paused():
            score = self._evaluate(min(settings.episodes, settings.periodic_episodes), True)
            if target is not None and score.mean >= target:
                # A few episodes can be lucky, so the full number must agree.
                full = self.evaluator.score(self.learner.estimate(), settings.episodes)
                if full.mean >= target:
                    self.clock.finish()
        if self.source.broke_episodes():
            self.learner.cut_episodes()

    def conclude(self) -> dict[str, Any]:
        """Runs any final evaluation, and returns it with all else that goes into result.json."""
        if not self.evaluator:
            return self.learner.conclusion() | self._review(None)
        score = self._evaluate(self.settings.episodes, stop_if_cut=False)
        outcome = {"eval": score.summary(), **self.learner.conclusion()}
        if self.truth and outcome.get("converged", True):
            q = self.truth.table(self.learner.estimate())
            if note := self.truth.problem.time_limit_warning(q):
                outcome["warning"] = " ".join(filter(None, [outcome.get("warning"), note]))
        for tag, value in self.source.interpret(self._exact | self._exploration()).items():
            section, _, name = tag.partition("/")
            if section != "train":
                outcome.setdefault(section, {})[name] = value
        for warning in filter(None, (outcome.get("warning"), score.cut and score.cut_note())):
            log.warning(warning)
        return outcome | self._review(score)

    def _review(self, score: Score | None) -> dict[str, Any]:
        """Draws the policy, and returns the findings and a random policy's return."""
        self.flush()
        q, folder = self.learner.estimate(), self._folder
        if picture := self._picture(q) or chart(self.spaces, q, self.ranges):
            with replacing(folder / PICTURE) as partial:
                partial.write_bytes(picture)
        findings = Findings(
            self.spaces,
            q,
            self.gamma,
            self.clock.step,
            self.extras,
            self.ranges,
            read_curves(folder, ("eval/return", "train/q_mean")),
            self.evaluator,
            score,
            lambda: policy_file.load(folder, "best", trust=True).q,
        )
        random = {"random_return": findings.against_random[1].mean} if score else {}
        return {"findings": findings.all(), **random}

    def _picture(self, q: QFunction) -> bytes | None:
        if not (truth := self.truth) or not truth.problem.mdp.grid:
            return None
        return values_and_policy(truth.problem.mdp, truth.table(q))

    def log_estimate(self, estimate: dict[str, Any]) -> None:
        self._log({f"estimate/{key}": estimate[key] for key in ("mean", "low", "high", "logged")})

    def _log(self, figures: Report) -> Report:
        figures = self.source.interpret(figures)
        self._board.log(self.clock.step, figures)
        self.latest |= {tag: float(x) for tag, x in figures.items() if isinstance(x, Real)}
        return figures

    def _exploration(self) -> dict[str, float]:
        self.flush()
        return self.discovery.report() | (self.truth.report() if self.truth else {})

    def _evaluate(self, episodes: int, stop_if_cut: bool) -> Score:
        q, truth = self.learner.estimate(), self.truth
        assert self.evaluator
        score = self.evaluator.score(q, episodes, stop_if_cut)
        report: Report = {"eval/return": score.mean, "eval/episode_length": fmean(score.lengths)}
        if truth and not truth.is_small:
            self._exact = truth.measure(self.learner)
            report |= self._exact
        if picture := self._picture(q):
            report["values_and_policy"] = picture
        self._log(report)
        if score.mean >= self._best:
            policy_file.save(self._folder, "best", self.spaces, q, score=score.mean)
            self._best = score.mean
        return score
