"""Sweeps: every combination of the values, each a run in a folder of its own."""

import signal
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from valueq.cli import display
from valueq.config import overrides
from valueq.config.composing import Composer, plugins_of
from valueq.errors import RunError, UsageError
from valueq.runs import folder as files
from valueq.runs.files import read_json, write_json
from valueq.runs.process import Interrupted
from valueq.sweeps.launchers import Launcher, search
from valueq.sweeps.pool import Outcome, Pool, Task, sharing_cores

# Every job's config, written before any starts, so that `resume` knows what is missing.
PLAN = "sweep.json"


def start(composer: Composer, lines: Sequence[str], workers: int | None) -> None:
    hydra, plugins = _hydra_settings(composer, lines, workers)
    if "sweeper" in plugins:
        display.where(search(composer, lines))
        return
    folder, tasks, refused = _plan(composer, lines)
    if folder is None:
        _raise_for_failures(refused)
        return
    for task in tasks.values():
        files.require_unused(task.folder)
    is_new = not folder.exists()
    with files.held(folder):
        planned = read_json(folder / PLAN) if (folder / PLAN).exists() else {}
        write_json(folder / PLAN, planned | {name: task.config for name, task in tasks.items()})
        pool = Launcher(composer, hydra, folder) if plugins else Pool(workers, len(tasks))
        outcomes = refused | _run(folder, tasks, pool)
    if is_new and all(outcome.status == "refused" for outcome in outcomes.values()):
        _remove_empty(folder)
    _conclude(folder, outcomes)


def resume(
    composer: Composer, folder: Path, steps: object, lines: list[str], workers: int | None
) -> None:
    hydra, plugins = _hydra_settings(composer, lines, workers)
    configs = {path.parent.name: None for path in sorted(folder.glob(f"*/{files.CONFIG}"))}
    configs |= read_json(folder / PLAN) if (folder / PLAN).exists() else {}
    if not configs:
        raise UsageError(
            f"{folder} is not a run's folder, nor a sweep's: it has no {files.CONFIG}."
        )
    tasks, outcomes = {}, {}
    for name, config in configs.items():
        result = files.read_result(folder / name)
        if result and result["status"] == "finished" and steps is None:
            outcomes[name] = Outcome("finished", result=result)
        else:
            tasks[name] = Task(folder / name, config, again=True, steps=steps)
    with files.held(folder):
        pool = Launcher(composer, hydra, folder) if plugins else Pool(workers, len(tasks))
        outcomes |= _run(folder, tasks, pool)
    _conclude(folder, outcomes)


def _plan(
    composer: Composer, lines: Sequence[str]
) -> tuple[Path | None, dict[str, Task], dict[str, Outcome]]:
    """The sweep's folder, its jobs by name, and the refusal of each job that does not compose."""
    folder, tasks, refused = None, {}, {}
    taken: Counter[str] = Counter()
    rows = overrides.combinations(overrides.parse(lines, composer.loader))
    for number, (job_lines, varied) in enumerate(rows):
        try:
            composed, config = composer.compose(job_lines)
            folder = folder or composer.folder(composed, "sweep", "sweep")
            name = composer.subfolder(composed, number, varied)
        except UsageError as error:
            refused[" ".join(varied) or str(number)] = Outcome("refused", str(error))
            continue
        taken[name.lower()] += 1
        if taken[name.lower()] > 1:
            name += f"_{number}"
        tasks[name] = Task(folder / name, sharing_cores(config))
    return folder, tasks, refused


def _hydra_settings(
    composer: Composer, lines: Sequence[str], workers: int | None
) -> tuple[list[str], list[str]]:
    """Hydra's own overrides, and the plugins that they choose."""
    hydra = [line for line in lines if line.lstrip("+~").startswith(("hydra.", "hydra/"))]
    plugins = plugins_of(composer.sweep_config(hydra))
    if plugins and workers is not None:
        raise UsageError(f"--jobs is for valueq's own workers. Remove it, or hydra/{plugins[0]}.")
    return hydra, plugins


def _run(folder: Path, tasks: dict[str, Task], pool: Pool | Launcher) -> dict[str, Outcome]:
    outcomes: dict[str, Outcome] = {}
    with closing(pool), display.tally(len(tasks)) as count:
        try:
            for name, outcome in pool.run(deque(tasks.items())):
                outcomes[name] = outcome
                count(f"{name}  {outcome.status}")
        except KeyboardInterrupt as stop:
            number = getattr(stop, "signal_number", signal.SIGINT)
            raise Interrupted("Stopped.", number).resumable_in(folder) from None
    return {name: outcomes[name] for name in tasks}


def _conclude(folder: Path, outcomes: dict[str, Outcome]) -> None:
    if folder.exists():
        rows = [(name, outcome.status, *_figures(outcome)) for name, outcome in outcomes.items()]
        display.table(("run", "status", "return", "steps", "seconds"), rows)
        display.where(folder)
    _raise_for_failures(outcomes)


def _figures(outcome: Outcome) -> tuple[str, ...]:
    if not (result := outcome.result):
        return "", "", ""
    return (
        display.number(result["eval"]["mean"]),
        f"{result['steps']:,}",
        f"{result['train_seconds']:.1f}",
    )


def _remove_empty(folder: Path) -> None:
    for name in (PLAN, files.LOCK):
        (folder / name).unlink(missing_ok=True)
    folder.rmdir()


def _raise_for_failures(outcomes: dict[str, Outcome]) -> None:
    unfinished = {name: outcome for name, outcome in outcomes.items() if not outcome.result}
    if not unfinished:
        return
    lines = "".join(f"\n  {name}: {outcome.message}" for name, outcome in unfinished.items())
    all_refused = all(outcome.status == "refused" for outcome in outcomes.values())
    error = UsageError if all_refused else RunError
    raise error(f"{len(unfinished)} of {len(outcomes)} runs did not finish:{lines}")
