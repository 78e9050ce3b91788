"""Sweeps: every combination of the values, each a run in a folder of its own."""

import functools
import itertools
import shlex
import signal
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from valueq.config import overrides
from valueq.config.composing import Composer
from valueq.config.hydra_settings import HydraSettings
from valueq.errors import RunError, UsageError
from valueq.run import folder as files
from valueq.run.process import Interrupted
from valueq.sweeps import plan
from valueq.sweeps.launchers import Launcher
from valueq.sweeps.plan import PLAN, UNPLANNED, Planner
from valueq.sweeps.pool import Pool
from valueq.sweeps.tasks import Jobs, Outcome, Task
from valueq.sweeps.tuning import REQUEST


class Sweep:
    """Runs `jobs`, of which about `total` need it. `planner` is what composes them, if any does."""

    def __init__(
        self,
        folder: Path,
        pool: Pool | Launcher,
        jobs: Iterable[tuple[str, Task]],
        total: int,
        planner: Planner | None,
    ) -> None:
        self.folder, self.total = folder, total
        self._pool, self._jobs, self._planner = pool, iter(jobs), planner
        self._outcomes: dict[str, Outcome | None] = {}
        self._planned: dict[str, Task] = {}
        self._waiting: Jobs = deque()
        self._ended = 0

    def run(self) -> Generator[tuple[str, Outcome]]:
        """Yields the outcome of each job as it ends."""
        is_new = not self.folder.exists()
        with files.held(self.folder), closing(self._pool):
            self._planned = plan.read(self.folder)
            self._take_next()
            if self._planner:
                plan.write(self.folder, self._planned)
                self._planner.store_in(self.folder)
            try:
                for name, outcome in self._pool.run(self._waiting, self._take_next):
                    self._outcomes[name] = outcome
                    self._ended += 1
                    yield name, outcome
            except KeyboardInterrupt as stop:
                number = getattr(stop, "signal_number", signal.SIGINT)
                raise Interrupted("Stopped.", number).resumable_in(self.folder) from None
        if is_new and all(each.status == "refused" for each in self.outcomes().values()):
            for name in (PLAN, files.LOCK):
                (self.folder / name).unlink(missing_ok=True)
            with suppress(OSError):  # A launcher may have left its logs there.
                self.folder.rmdir()

    def progress(self) -> float:
        """Returns the work that `run` has done so far, in whole runs."""
        return self._ended + self._pool.under_way()

    def outcomes(self) -> dict[str, Outcome]:
        """Returns the outcomes so far, in the order of the jobs, after any that did not compose."""
        ended = {name: outcome for name, outcome in self._outcomes.items() if outcome}
        return (self._planner.refused if self._planner else {}) | ended

    def _take_next(self) -> bool:
        """Queues one more job. If there is none, it completes the plan and returns False."""
        job = next(self._jobs, None)
        if job is None:
            if self._planner:
                plan.write(self.folder, self._planned)
                (self.folder / UNPLANNED).unlink()
            return False
        name, task = job
        try:
            if not task.again:
                files.require_unused(task.folder)
        except UsageError as error:
            self._outcomes[name] = Outcome("refused", str(error))
            return True
        self._planned[name], self._outcomes[name] = task, _already_finished(task)
        if not self._outcomes[name]:
            self._waiting.append(job)
        return True


def shared_settings(composer: Composer, lines: Sequence[str], workers: int | None) -> HydraSettings:
    """Returns Hydra's settings for the sweep as a whole, which are those of its first job."""
    parsed = overrides.parse(lines, composer.loader)
    fixed = [each for each in parsed if not each.is_sweep_override()]
    for each in parsed:
        key = each.key_or_group
        if each.is_sweep_override() and each.is_hydra_override() and ".env_set." not in key:
            raise UsageError(f"A sweep cannot vary {key}. Give it one value.")
    listed = (overrides.alternatives(each) for each in parsed if not each.is_interval_sweep())
    try:
        hydra = composer.hydra_settings([line for values in listed for line in values[:1]])
    except UsageError:  # That job will be refused, and the others may still run.
        is_group = composer.loader.has_group
        choices = [
            each for each in fixed if each.is_hydra_override() or is_group(each.key_or_group)
        ]
        hydra = composer.hydra_settings([str(each.input_line) for each in choices])
    hydra.require_mode("sweep")
    for kind in ("launcher", "sweeper") if workers is not None else ():
        if hydra.plugin(kind):
            raise UsageError(f"--jobs is for valueq's own workers. Remove it, or hydra/{kind}.")
    return hydra


def begin(
    composer: Composer, lines: Sequence[str], hydra: HydraSettings, workers: int | None
) -> Sweep:
    """Checks a new sweep and its folder, and composes its first job."""
    typed = {each.key_or_group for each in overrides.parse(lines, composer.loader)}
    params = overrides.parse(map(overrides.tidy, hydra.sweep_lines()), composer.loader)
    kept = [str(each.input_line) for each in params if each.key_or_group not in typed]
    planner = Planner(composer, [*kept, *lines])
    jobs = planner.tasks(hydra)
    first = next(jobs, None)
    if not first or not (folder := planner.folder):
        raise failure(planner.refused)
    for name in (files.CONFIG, REQUEST, UNPLANNED):
        if (folder / name).exists():
            raise UsageError(
                f"{folder} already holds a {name}. Choose another hydra.sweep.dir, or, if valueq "
                f"wrote it, go on with: valueq resume {shlex.quote(str(folder))}"
            )
    plan.read(folder)
    for name in (first[0], *(() if hydra.names("sweep.subdir") else planner.default_names())):
        files.require_unused(folder / name)
    total = len(planner.rows)
    pool = Launcher(composer, hydra, folder) if hydra.plugin("launcher") else Pool(workers, total)
    return Sweep(folder, pool, itertools.chain([first], jobs), total, planner)


def reopen(
    composer: Composer, folder: Path, steps: object, hydra: HydraSettings, workers: int | None
) -> Sweep:
    """Finds what a stopped sweep is missing, or with `steps`, extends all its runs."""
    begun = sorted(path.parent for path in folder.glob(f"*/{files.CONFIG}"))
    known = {path.name: Task(path) for path in begun} | plan.read(folder)
    if not known:
        raise UsageError(
            f"{folder} is not a run's folder, nor a sweep's: it has no {files.CONFIG}."
        )
    planner = Planner.stored_in(folder) if (folder / UNPLANNED).exists() else None
    again = functools.partial(replace, again=True, steps=steps)
    total = max(len(known), len(planner.rows) if planner else 0)
    total -= sum(bool(_already_finished(again(task))) for task in known.values())
    jobs = ((name, again(task)) for name, task in _replanned(known, planner))
    pool = Launcher(composer, hydra, folder) if hydra.plugin("launcher") else Pool(workers, total)
    return Sweep(folder, pool, jobs, total, planner)


def failure(outcomes: dict[str, Outcome]) -> UsageError | RunError:
    """Returns the error that names each job that did not finish."""
    unfinished = {name: outcome for name, outcome in outcomes.items() if not outcome.result}
    lines = "".join(f"\n  {name}: {outcome.message}" for name, outcome in unfinished.items())
    all_refused = all(outcome.status == "refused" for outcome in outcomes.values())
    error = UsageError if all_refused else RunError
    return error(f"{len(unfinished)} of {len(outcomes)} runs did not finish:{lines}")


def _replanned(known: dict[str, Task], planner: Planner | None) -> Iterator[tuple[str, Task]]:
    """Yields the planner's jobs, which must agree with those that are known, and then the rest."""
    rest = dict(known)
    for name, task in planner.tasks() if planner else ():
        if rest.pop(name, task).config not in (None, task.config):
            raise UsageError(
                f"The config files have changed since the sweep began: {name} would now differ. "
                f"Put them back, or remove {UNPLANNED} to finish only the jobs that had begun."
            )
        yield name, task
    yield from rest.items()


def _already_finished(task: Task) -> Outcome | None:
    result = files.finished_result(task.folder) if task.again and task.steps is None else None
    return Outcome("finished", result=result) if result else None
