"""Sweeps through Hydra's plugins: launchers such as Ray and Slurm, and sweepers that search."""

import functools
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hydra._internal.callbacks import Callbacks
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, open_dict

from valueq.config import overrides
from valueq.config.composing import Composer, safe_name
from valueq.errors import RunError, UsageError
from valueq.runs import folder as files
from valueq.sweeps.pool import Jobs, Outcome, Task, attempt, sharing_cores

log = logging.getLogger("valueq")

# A run writes its own config and curves, so Hydra's copies and logs would only be clutter.
_UNCLUTTERED = (
    "hydra.job.chdir=false",
    "hydra.output_subdir=null",
    "hydra/job_logging=none",
    "hydra.sweep.subdir=''",
)
# Left to itself, a new Ray listens on every interface and reports its use.
_LOCAL_RAY = {"address": "local", "include_dashboard": False, "_node_ip_address": "127.0.0.1"}
_LOCAL_RAY_ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


class Launcher:
    """Stands in for a `Pool`. The machines that it reaches must see the same folders."""

    def __init__(self, composer: Composer, lines: Sequence[str], folder: Path) -> None:
        self.composer = composer
        self.config = _master_config(composer, [*lines, "hydra/hydra_logging=none"], folder)

    def run(self, waiting: Jobs) -> Iterator[tuple[str, Outcome]]:
        if not waiting:
            return
        names, tasks = zip(*waiting, strict=True)
        log.info(
            f"Handing {len(tasks)} runs to {self.config.hydra.runtime.choices['hydra/launcher']}."
        )
        try:
            launcher = Plugins.instance().instantiate_launcher(
                hydra_context=HydraContext(self.composer.loader, Callbacks(self.config)),
                task_function=functools.partial(_launched, Path.cwd(), tasks),
                config=self.config,
            )
            outcomes = [job.return_value for job in launcher.launch([[]] * len(tasks), 0)]
        except Exception as error:  # One lost job hides every other's outcome.
            outcomes = [_left_in_folder(task, error) for task in tasks]
        yield from zip(names, outcomes, strict=True)

    def close(self) -> None:
        """Its plugin has nothing to close."""


def search(composer: Composer, lines: Sequence[str]) -> Path:
    """Lets a sweeper choose the jobs. Each returns its final policy's mean return."""
    folder = composer.folder(composer.sweep_config(lines), "sweep", "sweep")
    config = _master_config(composer, lines, folder)
    parsed = overrides.parse(config.hydra.overrides.task, composer.loader)
    fixed = {each.key_or_group for each in parsed if not each.is_sweep_override()}
    task = functools.partial(_scored, Path.cwd(), composer.config_dirs, composer.primary, fixed)
    with files.held(folder), _plugin_errors():
        sweeper = Plugins.instance().instantiate_sweeper(
            hydra_context=HydraContext(composer.loader, Callbacks(config)),
            task_function=task,
            config=config,
        )
        sweeper.sweep(list(config.hydra.overrides.task))
    return folder


def _master_config(composer: Composer, lines: Sequence[str], folder: Path) -> DictConfig:
    place = f"hydra.sweep.dir={overrides.quoted(str(folder.absolute()))}"
    config = composer.sweep_config([*lines, *_UNCLUTTERED, place])
    ray = OmegaConf.select(config, "hydra.launcher.ray.init")
    if (
        ray is not None
        and (ray.get("address") or os.environ.get("RAY_ADDRESS") or "local") == "local"
    ):
        with open_dict(ray):
            ray.merge_with({key: value for key, value in _LOCAL_RAY.items() if not ray.get(key)})
        os.environ.update(_LOCAL_RAY_ENVIRONMENT | os.environ)
    return config


def _launched(working_directory: Path, tasks: Sequence[Task], _: DictConfig) -> Outcome:
    os.chdir(working_directory)
    task = tasks[HydraConfig.get().job.num]
    task.again = True  # A cluster may start a job anew, after a preemption or a crash.
    return attempt(task)


def _scored(
    working_directory: Path,
    config_dirs: Sequence[str],
    primary: str,
    fixed: set[str],
    _: DictConfig,
) -> float:
    os.chdir(working_directory)
    hydra = HydraConfig.get()
    lines = list(hydra.overrides.task)
    varied = [line for line in lines if line.partition("=")[0].lstrip("+~") not in fixed]
    folder = Path(hydra.sweep.dir, safe_name(",".join([str(hydra.job.num), *varied])))
    config = Composer(config_dirs, primary).job(lines).config
    outcome = attempt(Task(folder, sharing_cores(config)))
    if not outcome.result:
        kinds = {"refused": UsageError, "interrupted": KeyboardInterrupt}
        raise kinds.get(outcome.status, RunError)(f"{folder.name}: {outcome.message}")
    return outcome.result["eval"]["mean"]


def _left_in_folder(task: Task, error: Exception) -> Outcome:
    result = files.read_result(task.folder)
    if result and result["status"] == "finished" and task.steps in (None, result["steps"]):
        return Outcome("finished", result=result)
    first_line = str(error).strip().partition("\n")[0]
    cause = f"The launcher stopped before it was done: {type(error).__name__}: {first_line}"
    return Outcome("failed", (result or {}).get("error", cause))


@contextmanager
def _plugin_errors() -> Iterator[None]:
    try:
        yield
    except (UsageError, RunError):
        raise
    except Exception as error:
        raise RunError(f"The sweeper stopped: {type(error).__name__}: {error}") from error
