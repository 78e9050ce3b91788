"""Sweeps through Hydra's plugins: launchers such as Ray and Slurm, and sweepers that search."""

import functools
import logging
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf, open_dict

from valueq.config import overrides
from valueq.config.composing import Composer
from valueq.config.hydra_settings import HydraSettings, safe_name
from valueq.errors import RunError, UsageError
from valueq.run import folder as files
from valueq.run.folder import score_of
from valueq.run.process import deferred_signals
from valueq.sweeps.tasks import Jobs, Outcome, Task, attempt, sharing_cores

log = logging.getLogger("valueq")

# How often Slurm may start a job again after its time limit, unless the user says.
MOST_TIMEOUTS = 20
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

    def __init__(self, composer: Composer, hydra: HydraSettings, folder: Path) -> None:
        self.composer = composer
        self.config = _master_config(composer, hydra, folder, "hydra/hydra_logging=none")
        self._launched: Sequence[Task] = ()

    def run(self, waiting: Jobs, prepare: Callable[[], bool]) -> Iterator[tuple[str, Outcome]]:
        """Hands over all the jobs at once, when `prepare` has added the last of them."""
        while prepare():
            pass
        if not waiting:
            return
        names, tasks = zip(*waiting, strict=True)
        self._launched = tasks
        hydra = self.config.hydra
        log.info(f"Handing {len(tasks)} runs to {hydra.runtime.choices['hydra/launcher']}.")
        try:
            task = functools.partial(_launched, Path.cwd(), tasks)
            launcher = self.composer.loader.plugin("launcher", self.config, task)
            # Each job composes Hydra's settings anew, from the files that these lines choose.
            jobs = launcher.launch([list(hydra.overrides.task)] * len(tasks), 0)
            outcomes = [job.return_value for job in jobs]
        except Exception as error:  # One lost job hides every other's outcome.
            outcomes = [_left_in_folder(task, error) for task in tasks]
        self._launched = ()
        yield from zip(names, outcomes, strict=True)

    def under_way(self) -> float:
        """Returns how many jobs have finished while the launcher waits for the others."""
        return sum(bool(_result_of(task)) for task in self._launched)

    def close(self) -> None:
        """Its plugin has nothing to close."""


def search(composer: Composer, lines: Sequence[str], hydra: HydraSettings, folder: Path) -> None:
    """Lets a sweeper choose the jobs. Each returns its final policy's mean return."""
    if folder.is_dir() and any(folder.iterdir()):
        raise UsageError(
            f"{folder} is not empty, and a sweeper writes files of its own choosing. "
            "Choose another hydra.sweep.dir."
        )
    if hydra.names("sweep.subdir"):
        raise UsageError("A sweeper's jobs are named by number, so remove hydra.sweep.subdir.")
    config = _master_config(composer, hydra, folder)
    parsed = [
        each for each in overrides.parse(lines, composer.loader) if not each.is_hydra_override()
    ]
    fixed = {each.key_or_group for each in parsed if not each.is_sweep_override()}
    task = functools.partial(_scored, Path.cwd(), composer.config_dirs, composer.primary, fixed)
    with files.held(folder):
        try:
            sweeper = composer.loader.plugin("sweeper", config, task)
            sweeper.sweep([each.input_line for each in parsed])
        except UsageError, RunError:
            raise
        except Exception as error:
            raise RunError(f"The sweeper stopped: {type(error).__name__}: {error}") from error


def _master_config(
    composer: Composer, hydra: HydraSettings, folder: Path, *more: str
) -> DictConfig:
    """Returns the config that a plugin is built from, with valueq's own defaults for it."""
    given = hydra.tree.hydra.overrides
    place = f"hydra.sweep.dir={overrides.quoted(str(folder.absolute()))}"
    config = composer.hydra_settings([*given.task, *given.hydra, *_UNCLUTTERED, *more, place]).tree
    launcher = config.hydra.launcher
    if "max_num_timeout" in launcher and not hydra.is_given("launcher.max_num_timeout"):
        launcher.max_num_timeout = MOST_TIMEOUTS
    if (ray := OmegaConf.select(launcher, "ray.init")) is not None:
        is_own = (ray.get("address") or os.environ.get("RAY_ADDRESS") or "local") == "local"
        # The launcher would add a size for the store, which Ray refuses when it joins a cluster.
        defaults = _LOCAL_RAY if is_own else {"object_store_memory": None}
        with open_dict(ray):
            ray.merge_with({key: value for key, value in defaults.items() if not ray.get(key)})
        if is_own:
            os.environ.update(_LOCAL_RAY_ENVIRONMENT | os.environ)
    return config


def _launched(working_directory: Path, tasks: Sequence[Task], _: DictConfig) -> Outcome:
    os.chdir(working_directory)
    return attempt_on_cluster(tasks[HydraConfig.get().job.num])


def attempt_on_cluster(task: Task) -> Outcome:
    """Runs a task that the cluster may stop and start again, after a preemption or a crash.

    submitit's handler for its warning signal requeues the job at once. Here that signal, or
    SIGTERM, first lets the run checkpoint, and only then reaches the handler.
    """
    task = replace(task, again=True)
    warning = getattr(signal, "SIG" + os.environ.get("SUBMITIT_PREEMPT_SIGNAL", "USR2"), None)
    if not (warning and "SUBMITIT_EXECUTOR" in os.environ and callable(signal.getsignal(warning))):
        return attempt(task)
    with deferred_signals(warning) as signals:
        outcome = attempt(task)
    if outcome.status != "finished" and {warning, signal.SIGTERM} & {*signals}:
        if warning not in signals and _slurm_is_ending_the_job():
            sys.exit(128 + signal.SIGTERM)
        signal.raise_signal(warning)
    return outcome


def _slurm_is_ending_the_job() -> bool:
    """Returns whether Slurm is cancelling or requeuing the job. A requeue would undo `scancel`."""
    if os.environ["SUBMITIT_EXECUTOR"] != "slurm":
        return False
    command = ["squeue", "--noheader", "--format=%T", f"--jobs={os.environ['SLURM_JOB_ID']}"]
    return "RUNNING" not in subprocess.run(command, capture_output=True, text=True).stdout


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
    config = Composer(config_dirs, primary).compose([*lines, *hydra.overrides.hydra])[1]
    outcome = attempt_on_cluster(Task(folder, sharing_cores(config)))
    if not outcome.result:
        kinds = {"refused": UsageError, "interrupted": KeyboardInterrupt}
        raise kinds.get(outcome.status, RunError)(f"{folder.name}: {outcome.message}")
    return score_of(outcome.result)


def _result_of(task: Task) -> dict | None:
    """Returns the result in a task's folder, if that is of the finished task."""
    result = files.finished_result(task.folder)
    return result if result and task.steps in (None, result["steps"]) else None


def _left_in_folder(task: Task, error: Exception) -> Outcome:
    if result := _result_of(task):
        return Outcome("finished", result=result)
    first_line = str(error).strip().partition("\n")[0]
    cause = f"The launcher stopped before it was done: {type(error).__name__}: {first_line}"
    return Outcome("failed", (files.read_result(task.folder) or {}).get("error", cause))
