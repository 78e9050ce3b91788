"""A search from start to finish: the trials, the confirmation on fresh seeds, and the preset."""

import shlex
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from pathlib import Path

from valueq.config.composing import Composer
from valueq.errors import UsageError
from valueq.run import folder as files
from valueq.run.process import Interrupted, environment_variables
from valueq.storage import write_json
from valueq.sweeps.plan import PLAN
from valueq.sweeps.pool import Pool
from valueq.sweeps.tasks import Jobs, Outcome, Task, sharing_cores
from valueq.sweeps.tuning import REQUEST, preset, space
from valueq.sweeps.tuning.request import Request
from valueq.sweeps.tuning.trials import JOURNAL, TRIALS, Ended, Trials

CONFIRM = "confirm"
# The name of the settings that a search starts from, where they are compared with its winner.
START = "start"


class Search:
    def __init__(self, asked: Request, folder: Path, workers: int | None) -> None:
        self.asked = asked
        self.folder = folder
        self.composer = Composer(asked.config_dirs)
        self.pool = Pool(workers, max(asked.trials, 2 * asked.confirm))
        first = asked.first_seed + asked.seeds
        self.fresh_seeds = range(first, first + asked.confirm)

    def check(self) -> None:
        """Refuses a folder in use, and a mistake that would otherwise end each trial in turn."""
        written = (REQUEST, JOURNAL, TRIALS, CONFIRM, preset.FILE, preset.FILE.with_suffix(".yml"))
        for name in (*written, files.CONFIG, PLAN):
            if (self.folder / name).exists():
                resume = f"valueq resume {shlex.quote(str(self.folder))}"
                raise UsageError(
                    f"{self.folder} already holds {name}, and a search overwrites nothing. Choose "
                    f"another hydra.sweep.dir, or, if valueq wrote it, go on with: {resume}"
                )
        for key in space.distributions(self.asked.ranges):
            self._task([f"{key}=1"])
        start = self._task([])
        with environment_variables(start.environment):
            from valueq.run.training import check

            check(start.config or {})

    @contextmanager
    def opened(self) -> Iterator[Trials]:
        """Holds the folder and the workers, and gives the trials to run."""
        with files.held(self.folder), closing(self.pool):
            write_json(self.folder / REQUEST, asdict(self.asked))
            try:
                yield Trials(self.asked, self.folder, self._trial)
            except Interrupted as stop:
                raise stop.resumable_in(self.folder) from None

    def confirm(self, winner: Ended) -> Iterator[tuple[str, Outcome]]:
        """Yields the runs of the start and of the winner on fresh seeds, each with its side's name.

        The best of many noisy scores flatters its settings; fresh seeds do not.
        """
        waiting: Jobs = deque()
        for seed in self.fresh_seeds:
            for side, values in ((START, []), (winner.name, winner.values)):
                task = self._task([*values, f"seed={seed}"])
                folder = self.folder / CONFIRM / f"{side},seed={seed}"
                waiting.append((side, replace(task, folder=folder)))
        return self.pool.run(waiting)

    def write_preset(self, winner: Ended, comments: list[str]) -> tuple[Path, str]:
        """Returns the preset's file, and the command that trains with it."""
        lines = [*self.asked.fixed, *winner.values]
        return preset.write(self.composer, lines, self.folder, comments)

    def _trial(self, values: list[str]) -> Task:
        """On a log, a trial never sees the episodes that the winner's estimate will come from."""
        task = self._task(values)
        if task.config and (data := task.config.get("data")):
            data["reserved"] = data["holdout"]
        return task

    def _task(self, values: list[str]) -> Task:
        """Composes a run. Only its final policy is scored, so periodic evaluation is off."""
        hydra, config = self.composer.compose([*self.asked.fixed, *values])
        if config["eval"]["every"] is None and config["eval"]["target"] is None:
            config["eval"]["every"] = 0
        return Task(self.folder, sharing_cores(config), again=True, environment=hydra.environment())
