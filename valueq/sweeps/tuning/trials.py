"""The search itself: Optuna proposes settings, and a pool trains them seed by seed."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, median
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, Trial, TrialState

from valueq.errors import UsageError
from valueq.run.folder import CHECKPOINT, score_of
from valueq.sweeps.pool import Pool
from valueq.sweeps.tasks import Jobs, Outcome, Task
from valueq.sweeps.tuning import space
from valueq.sweeps.tuning.request import Request

JOURNAL, TRIALS = "study.log", "trials"
# So many trials must have run on a seed before their median says anything.
TRIALS_BEFORE_PRUNING = 4
_DONE = (TrialState.COMPLETE, TrialState.PRUNED)


@dataclass(frozen=True)
class Ended:
    """A trial that is over. `score` is its mean on the `seeds` it ran, unless it has an `error`."""

    name: str
    values: list[str]
    seeds: int
    score: float
    is_complete: bool
    error: str | None

    @classmethod
    def of(cls, trial: FrozenTrial) -> Ended:
        seeds, notes = max(trial.intermediate_values), trial.user_attrs
        values, is_complete = space.as_overrides(trial.params), trial.state == TrialState.COMPLETE
        score = trial.intermediate_values[seeds]
        return cls(notes["name"], values, seeds, score, is_complete, notes.get("error"))


class Trials:
    """A trial's value is its mean over the seeds. After each seed but the last, it is dropped if
    its mean so far is below the median of the finished trials' at that seed."""

    def __init__(
        self, request: Request, folder: Path, compose: Callable[[list[str]], Task]
    ) -> None:
        self.request = request
        self.folder = folder
        self.compose = compose
        self.space = space.distributions(request.ranges)
        self.study = _open(folder / JOURNAL, request.first_seed)
        self.running: dict[str, tuple[Trial, list[float]]] = {}
        self.waiting: Jobs = deque()
        self.runs_ended = 0

    def done(self) -> list[Ended]:
        return [Ended.of(trial) for trial in self.study.get_trials(deepcopy=False, states=_DONE)]

    def winner(self) -> Ended | None:
        """Returns the best of the trials that ran on every seed, if any did."""
        is_any = any(trial.is_complete for trial in self.done())
        return Ended.of(self.study.best_trial) if is_any else None

    def run(self, pool: Pool) -> Iterator[Ended]:
        """Yields each trial as it ends."""
        for _ in pool.workers:
            self._begin_next()
        for name, outcome in pool.run(self.waiting):
            self.runs_ended += 1
            if outcome.status != "interrupted" and (ended := self._record(name, outcome)):
                yield Ended.of(ended)
                self._begin_next()

    def _begin_next(self) -> None:
        while len(self.done()) + len(self.running) < self.request.trials:
            trial = self.study.ask(self.space)
            trial.set_user_attr("name", trial.user_attrs.get("name", f"trial={trial.number}"))
            try:
                return self._queue(trial, [])
            except UsageError as error:
                self._fail(trial, str(error))

    def _queue(self, trial: Trial, scores: list[float]) -> None:
        seed = self.request.first_seed + len(scores)
        name = f"{trial.user_attrs['name']},seed={seed}"
        task = self.compose([*space.as_overrides(trial.params), f"seed={seed}"])
        self.running[name] = trial, scores
        self.waiting.append((name, replace(task, folder=self.folder / TRIALS / name)))

    def _record(self, name: str, outcome: Outcome) -> FrozenTrial | None:
        trial, scores = self.running.pop(name)
        if not outcome.result:
            return self._fail(trial, outcome.message)
        # It holds the whole replay buffer, which over many trials would fill a disk.
        (self.folder / TRIALS / name / CHECKPOINT).unlink(missing_ok=True)
        scores.append(score_of(outcome.result))
        trial.report(fmean(scores), len(scores))
        if len(scores) == self.request.seeds:
            return self.study.tell(trial, fmean(scores))
        if self._is_behind(scores):
            return self.study.tell(trial, state=TrialState.PRUNED)
        self._queue(trial, scores)
        return None

    def _is_behind(self, scores: list[float]) -> bool:
        """Returns whether the mean so far is below the finished trials' median at this seed.

        Optuna's own median pruner would judge a trial by its best mean, not its current one.
        """
        complete = self.study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        means = [trial.intermediate_values[len(scores)] for trial in complete]
        return len(means) >= TRIALS_BEFORE_PRUNING and fmean(scores) < median(means)

    def _fail(self, trial: Trial, message: str) -> FrozenTrial:
        """Records it as pruned with the worst score, since the sampler ignores failed trials."""
        trial.set_user_attr("error", message)
        trial.report(-math.inf, 0)
        return self.study.tell(trial, state=TrialState.PRUNED)


def _open(path: Path, seed: int) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    # The folder's lock already admits one process, and Optuna's would outlast a kill.
    lock: Any = threading.Lock()
    study = optuna.create_study(
        storage=JournalStorage(JournalFileBackend(str(path), lock)),
        study_name="valueq",
        direction="maximize",
        load_if_exists=True,
    )
    # A resumed search must not propose its first trials again.
    study.sampler = optuna.samplers.TPESampler(seed=(seed + len(study.trials)) % 2**32)
    for stopped in study.get_trials(states=[TrialState.RUNNING]):
        study.enqueue_trial(stopped.params, stopped.user_attrs)  # By its name it finds its runs.
        study.tell(stopped.number, state=TrialState.FAIL)
    return study
