"""One run from start to finish: the trainer loop, and all that watches it."""

import logging
import math
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from valueq.compiled import CompileTimer, watch_compiler
from valueq.errors import RunError
from valueq.learners import Report
from valueq.runs import folder as files
from valueq.runs import policy_file
from valueq.runs.assembly import Config
from valueq.runs.board import Board
from valueq.runs.evaluation import Score
from valueq.runs.files import write_json
from valueq.runs.folder import Run
from valueq.runs.parts import Parts
from valueq.runs.process import Interrupted, compute_threads, deferred_signals
from valueq.trainer import train

log = logging.getLogger("valueq")

# Called with the step, the run's length and the newest measurements.
OnProgress = Callable[[int, int, Report], None]

REPORTS_PER_RUN, LONGEST_REPORT_PERIOD = 100, 10_000
EVALUATIONS_PER_RUN = 10


def run(config: Config, folder: Path, on_progress: OnProgress | None = None) -> Run:
    """Raises UsageError before the folder is made, and RunError or Interrupted after."""
    with ExitStack() as cleanup:
        compiler = cleanup.enter_context(watch_compiler(_announce_compiling))
        parts = Parts(config, cleanup)
        cleanup.enter_context(compute_threads(parts.config["threads"]))
        files.claim(folder, parts.config)
        return Training(parts, folder, compiler, on_progress).run(cleanup)


def _announce_compiling() -> None:
    log.info("Compiling for this machine. Later runs reuse the result.")


class Training:
    def __init__(
        self, parts: Parts, folder: Path, compiler: CompileTimer, on_progress: OnProgress | None
    ) -> None:
        self.parts = parts
        self.clock = parts.clock
        self.folder = folder
        self.compiler = compiler
        self.on_progress = on_progress
        self.seconds = 0.0
        self.best = -math.inf
        self.reported_step, self.reported_seconds = 0, 0.0

    def run(self, cleanup: ExitStack) -> Run:
        try:
            self.board = Board(self.folder, self.parts.config, self.clock.step + 1)
            cleanup.callback(self.board.close)
            with deferred_signals() as signals:
                self._loop(signals)
                self._save_policy("final")
            if signals:
                message = f"Stopped at step {self.clock.step:,}. The run so far is in {self.folder}"
                raise Interrupted(message, signals[0])
            return self._conclude("finished", eval=self._evaluate_finally().summary())
        except KeyboardInterrupt:
            self._conclude("interrupted")
            raise
        except Exception as error:
            raise self._failure(error) from error

    def _loop(self, signals: list[int]) -> None:
        duties = self._duties()
        due = 0
        self._lap_started = self._now()
        for step in train(self.parts.source, self.parts.learner, self.clock):
            if signals:
                break
            if step >= due and step < self.clock.steps:
                due = min(duty.perform_if_due(step) for duty in duties)
        self._report()

    def _duties(self) -> list["Duty"]:
        steps, every = self.clock.steps, self.parts.eval.every
        report_period = min(math.ceil(steps / REPORTS_PER_RUN), LONGEST_REPORT_PERIOD)
        eval_period = math.ceil(steps / EVALUATIONS_PER_RUN) if every is None else every
        periods = [
            (self._report, self.parts.config["log_every"] or report_period),
            (self._evaluate_periodically, eval_period),
        ]
        return [Duty(action, period, self.clock.step) for action, period in periods if period]

    def _now(self) -> float:
        return time.perf_counter() - self.compiler.seconds

    def _report(self) -> None:
        step, now = self.clock.step, self._now()
        self.seconds += now - self._lap_started
        self._lap_started = now
        speed = (step - self.reported_step) / (self.seconds - self.reported_seconds)
        self.reported_step, self.reported_seconds = step, self.seconds
        report: Report = {
            **self.parts.source.report(),
            **self.parts.learner.report(),
            "time/steps_per_second": speed,
        }
        self.board.log(step, report)
        if self.on_progress:
            self.on_progress(step, self.clock.steps, report)

    def _evaluate_periodically(self) -> None:
        episodes = min(self.parts.eval.episodes, self.parts.eval.periodic_episodes)
        self._evaluate(episodes, stop_if_cut=True)

    def _evaluate_finally(self) -> Score:
        score = self._evaluate(self.parts.eval.episodes, stop_if_cut=False)
        if score.cut:
            log.warning(score.cut_note())
        return score

    def _evaluate(self, episodes: int, stop_if_cut: bool) -> Score:
        score = self.parts.evaluator.score(self.parts.learner.estimate(), episodes, stop_if_cut)
        self.board.log(self.clock.step, {"eval/return": score.mean})
        if score.mean >= self.best:
            self._save_policy("best")
            self.best = score.mean
        return score

    def _save_policy(self, which: policy_file.Which) -> None:
        policy_file.save(self.folder, which, self.parts.spaces, self.parts.learner.estimate())

    def _failure(self, error: Exception) -> RunError:
        cause = str(error) if isinstance(error, RunError) else f"{type(error).__name__}: {error}"
        message = f"The run failed at step {self.clock.step:,}: {cause}."
        with suppress(OSError):  # The failure may be a full disk.
            self._conclude("failed", error=message)
            path = self.folder / files.TRACEBACK
            path.write_text("".join(traceback.format_exception(error)), encoding="utf-8")
            message += f" The traceback is in {path}"
        return RunError(message)

    def _conclude(self, status: str, **outcome: object) -> Run:
        config = self.parts.config
        result = {
            "status": status,
            "algo": config["choices"]["algo"],
            "env": config["env"]["id"],
            "seed": config["seed"],
            "steps": self.clock.step,
            "updates": self.parts.learner.updates,
            "train_seconds": self.seconds,
            "eval": None,
            **outcome,
            "versions": files.versions(),
        }
        write_json(self.folder / files.RESULT, result)
        return Run(self.folder, result)


class Duty:
    """Something done at the first chance on or after each multiple of `period` steps."""

    def __init__(self, action: Callable[[], None], period: int, step: int) -> None:
        self.action = action
        self.period = period
        self.due = self._next_after(step)

    def perform_if_due(self, step: int) -> int:
        """Returns the step at which it is next due."""
        if step >= self.due:
            self.action()
            self.due = self._next_after(step)
        return self.due

    def _next_after(self, step: int) -> int:
        return (step // self.period + 1) * self.period
