"""One run from start to finish: the trainer loop, and all that happens around it."""

import logging
import math
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from valueq.compiled import CompileTimer, watch_compiler
from valueq.envs.rollout import Rollout
from valueq.errors import RunError, UsageError
from valueq.learners import Report
from valueq.runs import checkpoint, policy_file
from valueq.runs import folder as files
from valueq.runs.assembly import Config
from valueq.runs.duties import Duty, Thrifty
from valueq.runs.files import write_json
from valueq.runs.folder import Run
from valueq.runs.monitor import Monitor
from valueq.runs.parts import Parts
from valueq.runs.process import Interrupted, compute_threads, deferred_signals
from valueq.settings import Count, checked
from valueq.trainer import train

log = logging.getLogger("valueq")

# Called with the step, the run's length and the newest measurements.
OnProgress = Callable[[int, int, Report], None]

REPORTS_PER_RUN, LONGEST_REPORT_PERIOD = 100, 10_000
EVALUATIONS_PER_RUN = 10
STEPS_BETWEEN_LOOKS_AT_THE_TIME = 100


def run(config: Config, folder: Path, on_progress: OnProgress | None = None) -> Run:
    """Raises UsageError before the folder is made, and RunError or Interrupted after."""
    files.require_unused(folder)
    with _prepared(config, folder, on_progress) as training, files.held(folder):
        files.require_unused(folder)
        return training.run()


def check(config: Config) -> None:
    """Raises UsageError if `run` would."""
    with _prepared(config, Path(), None):
        pass


def resume(folder: Path, steps: object = None, on_progress: OnProgress | None = None) -> Run:
    """Goes on from the last checkpoint, or from the start if the run was killed before one."""
    config = files.read_config(folder)
    with files.held(folder):
        result = files.read_result(folder)
        is_finished = result is not None and result["status"] == "finished"
        wanted = config["steps"] if steps is None else checked("steps", steps, Count)
        if result and is_finished and wanted == config["steps"]:
            return Run(folder, result)
        with _prepared(config | {"steps": wanted}, folder, on_progress) as training:
            if (folder / checkpoint.FILE_NAME).exists():
                training.load_checkpoint(same_length=wanted == config["steps"])
            elif is_finished:
                raise UsageError(f"{folder} has no {checkpoint.FILE_NAME} to go on from.")
            return training.run()


@contextmanager
def _prepared(config: Config, folder: Path, on_progress: OnProgress | None) -> Iterator["Training"]:
    with ExitStack() as cleanup:
        compiler = cleanup.enter_context(watch_compiler(_announce_compiling))
        parts = Parts(config, cleanup)
        cleanup.enter_context(compute_threads(parts.config["threads"], parts.has_network))
        if parts.compute.off_fast_engine:
            log.info("This network is not one that the fast engine takes, so it runs in torch.")
        yield Training(parts, folder, compiler, on_progress)


def _announce_compiling() -> None:
    log.info("Compiling for this machine. Later runs reuse the result.")


class Training:
    STATE = ("clock", "source", "learner", "reward_sizes", "monitor", "seconds", "is_done")

    def __init__(
        self, parts: Parts, folder: Path, compiler: CompileTimer, on_progress: OnProgress | None
    ) -> None:
        self.parts = parts
        self.clock, self.source, self.learner = parts.clock, parts.source, parts.learner
        self.reward_sizes = parts.reward_sizes
        self.folder = folder
        self.compiler = compiler
        self.on_progress = on_progress
        self.monitor = Monitor(parts, folder)
        self.seconds = 0.0
        self.is_done = False

    def load_checkpoint(self, same_length: bool) -> None:
        checkpoint.load(self.folder, self)
        if self.is_done and same_length:
            self.clock.finish()
        elif self.clock.steps <= self.clock.step:
            raise UsageError(f"{self.folder} is at step {self.clock.step:,}; steps must be more.")
        if isinstance(self.source, Rollout) and not self.source.envs.continued:
            self.learner.cut_episodes()
            log.warning(
                "The environment did not repeat its last episode from its generator and actions, "
                "so a new episode begins. The run will differ from an unbroken one."
            )

    def run(self) -> Run:
        try:
            if (self.folder / files.RESULT).exists():
                self._conclude("interrupted")  # True until it ends, even if it is killed.
            files.write_config(self.folder, self.parts.config)
            with closing(self.monitor.open()):
                with deferred_signals() as signals:
                    self._loop(signals)
                    self.is_done = self.clock.step >= self.clock.steps
                    self._checkpoint()
                    policy_file.save(
                        self.folder, "final", self.parts.spaces, self.learner.estimate()
                    )
                if signals:
                    stop = Interrupted(f"Stopped at step {self.clock.step:,}.", signals[0])
                    raise stop.resumable_in(self.folder)
                return self._conclude("finished", **self.monitor.conclude())
        except KeyboardInterrupt:
            self._conclude("interrupted")
            raise
        except Exception as error:
            raise self._failure(error) from error

    def _loop(self, signals: list[int]) -> None:
        duties, due = self._duties(), 0
        self._lap = self.clock.step, self._now()
        for step in train(self.source, self.learner, self.clock, self.parts.reward_sizes):
            if signals:
                break
            if step >= due and step < self.clock.steps:
                due = min(duty.perform_if_due(step) for duty in duties)
        self._report()

    def _duties(self) -> list[Duty]:
        parts, step, steps = self.parts, self.clock.step, self.clock.steps
        by_iteration = self.source.counts_iterations
        spread = min(math.ceil(steps / REPORTS_PER_RUN), LONGEST_REPORT_PERIOD)
        period = parts.config["log_every"] or (None if by_iteration else spread)
        duties = [Duty(self._report, period, step)]
        if parts.eval.every != 0:
            period = parts.eval.every or math.ceil(steps / EVALUATIONS_PER_RUN)
            duties.append(Duty(self.monitor.evaluate_periodically, period, step))
        if parts.checkpoint.every is None:
            period = 1 if by_iteration else STEPS_BETWEEN_LOOKS_AT_THE_TIME
            duties.append(Duty(Thrifty(self._checkpoint), period, step))
        elif parts.checkpoint.every:
            duties.append(Duty(self._checkpoint, parts.checkpoint.every, step))
        return duties

    def _now(self) -> float:
        return time.perf_counter() - self.compiler.seconds

    def _report(self) -> None:
        (first_step, started), step, now = self._lap, self.clock.step, self._now()
        self._lap = step, now
        self.seconds += now - started
        if step > first_step:
            report = self.monitor.report(speed=(step - first_step) / (now - started))
            if self.on_progress:
                self.on_progress(step, self.clock.steps, report)

    def _checkpoint(self) -> None:
        if isinstance(self.source, Rollout):
            self.source.flush()
        checkpoint.save(self.folder, self)

    def _failure(self, error: Exception) -> RunError:
        known = isinstance(error, RunError | OSError)
        cause = str(error) if known else f"{type(error).__name__}: {error}"
        message = f"The run failed after {self.clock.step:,} steps: {cause}."
        if (self.folder / checkpoint.FILE_NAME).exists():
            message += " Its last checkpoint is intact, for valueq resume."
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
            "updates": self.learner.updates,
            "train_seconds": self.seconds,
            "eval": None,
            **outcome,
            "versions": files.versions(),
        }
        write_json(self.folder / files.RESULT, result)
        return Run(self.folder, result)
