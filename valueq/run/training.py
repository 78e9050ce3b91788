"""One run from start to finish: the trainer loop, and all that happens around it."""

import logging
import math
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from valueq.compiled import CompileTimer, watch_compiler
from valueq.config.assembly import Config
from valueq.config.layers import flatten
from valueq.envs.making import Maker
from valueq.errors import RunError, UsageError
from valueq.learners import Report
from valueq.learners.starting import Start
from valueq.policy import policy_file
from valueq.run import extension, migrations
from valueq.run import folder as files
from valueq.run.checkpoint import Checkpoint
from valueq.run.folder import Run
from valueq.run.parts import Parts
from valueq.run.periodic import Periodic, repeating
from valueq.run.process import Interrupted, compute_threads, deferred_signals
from valueq.settings import Count, checked
from valueq.storage import write_json
from valueq.trainer import train

log = logging.getLogger("valueq")

# Called with the step, the run's length and the newest measurements. In between reports, another
# thread calls it with none.
OnProgress = Callable[[int, int, Report], None]

# A user's, called with the step and the latest value of each curve. False stops the run.
Callback = Callable[[int, dict[str, float]], Any]


class Hooks(NamedTuple):
    """What a caller gives a run besides its config."""

    on_progress: OnProgress | None = None
    callback: Callback | None = None
    maker: Maker | None = None  # Of an environment that was given as an object.


NO_HOOKS = Hooks()

REPORTS_PER_RUN, LONGEST_REPORT_PERIOD = 100, 10_000
EVALUATIONS_PER_RUN, PROGRESS_SECONDS = 10, 2.0
# By default a checkpoint comes this often, or as rarely as keeps its cost to this share of a run.
CHECKPOINT_SECONDS, CHECKPOINT_SHARE = 10.0, 0.02


def run(config: Config, folder: Path, hooks: Hooks = NO_HOOKS) -> Run:
    """Trains in a new folder.

    Raises UsageError before the folder is made, and RunError or Interrupted after.
    """
    files.require_unused(folder)
    with _prepared(config, hooks) as training:
        start = training.parts.start()
        with files.held(folder):
            files.require_unused(folder)
            return training.run(folder, folder, start)


def check(config: Config) -> None:
    """Raises UsageError if `run` would."""
    with _prepared(config, NO_HOOKS) as training:
        training.parts.start()


def resume(folder: Path, steps: object = None, hooks: Hooks = NO_HOOKS) -> Run:
    """Goes on from the last checkpoint, or from the start if the run was killed before one.

    A finished run stays as it is until its extension to more `steps` has finished too.
    """
    files.read_config(folder)
    with files.held(folder):
        extension.adopt_if_finished(folder)
        config, result = files.read_config(folder), files.read_result(folder)
        planned = extension.wanted_steps(folder) or config["steps"]
        wanted = planned if steps is None else checked("steps", steps, Count)
        is_finished = result is not None and result["status"] == "finished"
        if result and is_finished and wanted == config["steps"]:
            return Run(folder, result)
        saved = [each for each in (folder, folder / files.EXTENSION) if _has_checkpoint(each)]
        if is_finished and not saved:
            raise UsageError(f"{folder} has no {files.CHECKPOINT} to go on from.")
        with _prepared(config | {"steps": wanted}, hooks) as training:
            if saved:
                same_length = wanted == files.read_config(saved[-1])["steps"]
                training.load_checkpoint(saved[-1], same_length)
            start = None if saved else training.parts.start()
            done = training.run(extension.begin(folder) if is_finished else folder, folder, start)
        extension.adopt_if_finished(folder)
        return Run(folder, done.result)


def _has_checkpoint(folder: Path) -> bool:
    return (folder / files.CHECKPOINT).exists()


@contextmanager
def _prepared(config: Config, hooks: Hooks) -> Iterator[Training]:
    with ExitStack() as cleanup:
        compiler = cleanup.enter_context(watch_compiler(_announce_compiling))
        parts = Parts(migrations.config(config), cleanup, hooks.maker)
        cleanup.enter_context(compute_threads(parts.config["threads"], parts.has_network))
        policy_file.require_savable(parts.spaces, parts.learner.estimate)
        yield Training(parts, compiler, hooks)


def _announce_compiling() -> None:
    log.info("Compiling for this machine. Later runs reuse the result.")


class Training:
    STATE = ("seconds", "is_done")

    def __init__(self, parts: Parts, compiler: CompileTimer, hooks: Hooks) -> None:
        self.parts = parts
        self.clock, self.source, self.learner = parts.clock, parts.source, parts.learner
        self.compiler = compiler
        self.on_progress = hooks.on_progress or (lambda step, steps, report: None)
        self.callback = hooks.callback
        self.monitor = parts.monitor
        self.seconds = 0.0
        self.is_done = self._was_told_to_stop = False
        saved = parts.named | {"monitor": self.monitor, "training": self}
        self.checkpoint = Checkpoint(
            saved, parts.config, parts.spaces, parts.data.sha256 if parts.data else None
        )

    def load_checkpoint(self, folder: Path, same_length: bool) -> None:
        self.checkpoint.load(folder)
        self.is_done &= same_length
        if self.is_done:
            self.clock.finish()
        elif self.clock.steps <= self.clock.step:
            raise UsageError(f"{folder} is at step {self.clock.step:,}; steps must be more.")
        if self.source.broke_episodes():
            self.learner.cut_episodes()
            log.warning(
                "The environment did not repeat its last episode from its generator and actions, "
                "so a new episode begins. The run will differ from an unbroken one."
            )

    def run(self, folder: Path, resumable_in: Path, start: Start | None) -> Run:
        """Trains to the end and writes to `folder`. An interruption names `resumable_in`."""
        self.folder, clock = folder, self.clock
        try:
            if (folder / files.RESULT).exists():
                self._conclude("interrupted")  # True until it ends, even if it is killed.
            files.write_config(folder, self.parts.config)
            with (
                closing(self.monitor.open(folder, flatten(self.parts.config))),
                repeating(lambda: self.on_progress(clock.step, clock.steps, {}), PROGRESS_SECONDS),
            ):
                with deferred_signals() as signals:
                    if start:
                        with self.source.paused():
                            self.learner.start_from(start)
                        self.monitor.evaluate_periodically()
                    self._loop(signals)
                    self.is_done = clock.step >= clock.steps
                    policy_file.save(folder, "final", self.parts.spaces, self.learner.estimate())
                    self._save_checkpoint()
                if signals:
                    stop = Interrupted(f"Stopped at step {clock.step:,}.", signals[0])
                    raise stop.resumable_in(resumable_in)
                return self._conclude("finished", **self.monitor.conclude(), **self._from_log())
        except KeyboardInterrupt:
            self._conclude("interrupted")
            raise
        except Exception as error:
            raise self._failure(error) from error

    def _from_log(self) -> dict[str, object]:
        if not (data := self.parts.data):
            return {}
        outcome = data.conclusion(self.folder, self.learner.estimate(), self.parts.gamma)
        if outcome["estimate"]:
            self.monitor.log_estimate(outcome["estimate"])
        return outcome

    def _loop(self, signals: list[int]) -> None:
        clock, watch, now = self.clock, self.monitor.watch, time.monotonic
        periodic, due = self._periodic_work(), 0
        checkpoint_time = (
            now() + CHECKPOINT_SECONDS if self.parts.checkpoint.every is None else math.inf
        )
        self._lap = clock.step, self._now()
        for block in train(self.source, self.learner, clock, self.parts.reward_sizes):
            watch(block)
            if signals or clock.step >= clock.steps:
                break
            if clock.step >= due:
                due = min(each.perform_if_due(clock.step) for each in periodic)
            if (started := now()) >= checkpoint_time:
                self._save_checkpoint()
                pause = max(CHECKPOINT_SECONDS, (now() - started) / CHECKPOINT_SHARE)
                checkpoint_time = now() + pause
        self._report()
        if self.callback and not self._was_told_to_stop:
            self._call_back()

    def _call_back(self) -> None:
        assert self.callback
        answer = self.callback(self.clock.step, dict(self.monitor.latest))
        if answer is not None and not answer:
            self._was_told_to_stop = True
            self.clock.finish()

    def _periodic_work(self) -> list[Periodic]:
        parts, step, steps = self.parts, self.clock.step, self.clock.steps
        longest = LONGEST_REPORT_PERIOD * parts.config["env"]["num_envs"]
        usual = min(math.ceil(steps / REPORTS_PER_RUN), longest)
        period = parts.config["log_every"] or self.source.log_period(usual)
        work = [Periodic(self._report, period, step)]
        if parts.eval.every != 0:
            every = parts.eval.every or math.ceil(steps / EVALUATIONS_PER_RUN)
            work.append(Periodic(self.monitor.evaluate_periodically, every, step))
        if self.callback:
            work.append(Periodic(self._call_back, period, step))
        if parts.checkpoint.every:
            work.append(Periodic(self._save_checkpoint, parts.checkpoint.every, step))
        return work

    def _now(self) -> float:
        return time.perf_counter() - self.compiler.seconds

    def _report(self) -> None:
        (first_step, started), step, now = self._lap, self.clock.step, self._now()
        self._lap = step, now
        self.seconds += now - started
        if step > first_step:
            report = self.monitor.report(speed=(step - first_step) / (now - started))
            self.on_progress(step, self.clock.steps, report)

    def _save_checkpoint(self) -> None:
        self.monitor.flush()
        self.checkpoint.save(self.folder)

    def _failure(self, error: Exception) -> RunError:
        known = isinstance(error, RunError | OSError)
        cause = str(error) if known else f"{type(error).__name__}: {error}"
        message = f"The run failed after {self.clock.step:,} steps: {cause}."
        if _has_checkpoint(self.folder):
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
            **({"env_sha256": digest} if (digest := self.checkpoint.env_sha256) else {}),
            "seed": config["seed"],
            "steps": self.clock.step,
            "updates": self.learner.updates,
            "train_seconds": self.seconds,
            "eval": None,
            "findings": [],
            **outcome,
            "versions": files.versions(),
        }
        write_json(self.folder / files.RESULT, result)
        return Run(self.folder, result)
