"""Sweeps: every combination of the values, each a run in a folder of its own."""

import json
import shlex
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from valueq.cli import display
from valueq.cli.pool import Outcome, Pool, Task
from valueq.errors import RunError, UsageError
from valueq.runs import folder as files
from valueq.runs.files import write_json
from valueq.runs.process import Interrupted

if TYPE_CHECKING:
    from valueq.cli.composing import Composer

# Every job's config, written before any starts, so that `resume` knows what is missing.
PLAN = "sweep.json"


def start(composer: "Composer", lines: Sequence[str], workers: int | None) -> None:
    folder, tasks, refused = _plan(composer, lines)
    if folder is None:
        _raise_for_failures(refused)
        return
    for task in tasks.values():
        files.require_unused(task.folder)
    is_new = not folder.exists()
    with files.held(folder):
        planned = _read_plan(folder) if (folder / PLAN).exists() else {}
        write_json(folder / PLAN, planned | {name: task.config for name, task in tasks.items()})
        outcomes = refused | _run(folder, tasks, workers)
    if is_new and all(outcome.status == "refused" for outcome in outcomes.values()):
        _remove_empty(folder)
    _conclude(folder, outcomes)


def is_sweep(folder: Path) -> bool:
    return not (folder / files.CONFIG).exists() and (
        (folder / PLAN).exists() or any(folder.glob(f"*/{files.CONFIG}"))
    )


def resume(folder: Path, steps: object, workers: int | None) -> None:
    configs = {path.parent.name: None for path in sorted(folder.glob(f"*/{files.CONFIG}"))}
    configs |= _read_plan(folder) if (folder / PLAN).exists() else {}
    tasks, outcomes = {}, {}
    for name, config in configs.items():
        result = files.read_result(folder / name)
        if result and result["status"] == "finished" and steps is None:
            outcomes[name] = Outcome("finished", result=result)
        else:
            tasks[name] = Task(folder / name, config, again=True, steps=steps)
    with files.held(folder):
        outcomes |= _run(folder, tasks, workers)
    _conclude(folder, outcomes)


def _plan(
    composer: "Composer", lines: Sequence[str]
) -> tuple[Path | None, dict[str, Task], dict[str, Outcome]]:
    """The sweep's folder, its jobs by name, and the refusal of each job that does not compose."""
    from valueq.cli import overrides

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
        tasks[name] = Task(folder / name, config | {"threads": config.get("threads") or 1})
    return folder, tasks, refused


def _read_plan(folder: Path) -> dict:
    try:
        return json.loads((folder / PLAN).read_bytes())
    except ValueError as error:
        raise UsageError(f"{folder / PLAN} is not valid JSON: {error}") from None


def _run(folder: Path, tasks: dict[str, Task], workers: int | None) -> dict[str, Outcome]:
    outcomes: dict[str, Outcome] = {}
    with ExitStack() as cleanup:
        pool = cleanup.enter_context(closing(Pool(workers, len(tasks))))
        bar = sys.stdout.isatty() and cleanup.enter_context(display.bar("runs", len(tasks)))
        try:
            for name, outcome in pool.run(tasks):
                outcomes[name] = outcome
                if bar:
                    bar.advance(bar.task_ids[0])
                else:
                    print(f"{len(outcomes)} of {len(tasks)}  {name}  {outcome.status}", flush=True)
        except Interrupted as stop:
            message = f"Stopped. To go on: valueq resume {shlex.quote(str(folder))}"
            raise Interrupted(message, stop.signal_number) from None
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
