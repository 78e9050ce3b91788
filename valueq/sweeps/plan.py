"""A sweep's jobs, composed one at a time so that the first can start before the last is known."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from valueq.config import overrides
from valueq.config.composing import Composer
from valueq.config.hydra_settings import HydraSettings, safe_name
from valueq.errors import UsageError
from valueq.storage import read_json, write_json
from valueq.sweeps.tasks import Outcome, Task, sharing_cores

# Each job's config by its name, so that `resume` knows what is missing.
PLAN = "sweep.json"
# The sweep as it was asked for. It is there only until the plan holds every job.
UNPLANNED = "unplanned.json"
# In the plan, a job's environment variables stand beside its settings, under this key.
_ENVIRONMENT = "env_set"


@dataclass
class Planner:
    """Turns a sweep's overrides into tasks. Those that do not compose go to `refused`."""

    composer: Composer
    lines: Sequence[str]
    folder: Path | None = None
    working_directory: Path = field(default_factory=Path.cwd)

    def __post_init__(self) -> None:
        self.rows = overrides.combinations(overrides.parse(self.lines, self.composer.loader))
        self.refused: dict[str, Outcome] = {}

    @classmethod
    def stored_in(cls, folder: Path) -> Planner:
        """Returns the planner of a sweep that was stopped before its plan was complete."""
        asked = read_json(folder / UNPLANNED)
        composer, place = Composer(asked["config_dirs"], asked["primary"]), Path(asked["cwd"])
        return cls(composer, asked["lines"], folder, place if place.is_dir() else Path.cwd())

    def store_in(self, folder: Path) -> None:
        asked = {
            "lines": self.lines,
            "config_dirs": self.composer.config_dirs,
            "primary": self.composer.primary,
            "cwd": str(self.working_directory),
        }
        write_json(folder / UNPLANNED, asked)

    def default_names(self) -> list[str]:
        """Returns the jobs' names, as they are unless hydra.sweep.subdir gives others."""
        return [
            safe_name(",".join(varied)) or str(number)
            for number, (_, varied) in enumerate(self.rows)
        ]

    def tasks(self, shared: HydraSettings | None = None) -> Iterator[tuple[str, Task]]:
        """Yields each job with its name. `shared` has the launcher that they must all agree on."""
        taken: Counter[str] = Counter()
        for number, default in enumerate(self.default_names()):
            lines, varied = self.rows[number]
            try:
                with chdir(self.working_directory):
                    hydra, config = self.composer.compose(lines, number)
                if shared:
                    _require_same_plugins(hydra, shared)
                name, environment = hydra.subfolder() or default, hydra.environment()
                self.folder = self.folder or hydra.folder("sweep", "sweep")
            except UsageError as error:
                self.refused[" ".join(varied) or str(number)] = Outcome("refused", str(error))
                continue
            taken[name.lower()] += 1
            if taken[name.lower()] > 1:
                name += f"_{number}"
            yield name, Task(self.folder / name, sharing_cores(config), environment=environment)


def _require_same_plugins(job: HydraSettings, shared: HydraSettings) -> None:
    for kind in ("launcher", "sweeper"):
        if job.plugin(kind) != shared.plugin(kind):
            raise UsageError(
                f"This job's files set another hydra/{kind} than the sweep has. Set it on the "
                "command line, or in a file that every job uses."
            )


def read(folder: Path) -> dict[str, Task]:
    """Returns the tasks in a folder's plan, if it has one. Refuses any other file of that name."""
    if not (folder / PLAN).exists():
        return {}
    planned = read_json(folder / PLAN)
    entries = list(planned.values()) if isinstance(planned, dict) else []
    if not entries or not all(isinstance(each, dict) and "choices" in each for each in entries):
        raise UsageError(
            f"{folder / PLAN} is not the plan of a valueq sweep, and a sweep would overwrite it. "
            "Move it, or choose another hydra.sweep.dir."
        )
    return {
        name: Task(folder / name, config, environment=config.pop(_ENVIRONMENT, {}))
        for name, config in planned.items()
    }


def write(folder: Path, tasks: dict[str, Task]) -> None:
    entries: dict[str, Any] = {
        name: task.config | ({_ENVIRONMENT: task.environment} if task.environment else {})
        for name, task in tasks.items()
        if task.config
    }
    write_json(folder / PLAN, entries)
