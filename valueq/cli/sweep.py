"""What `valueq train -m` prints, and `valueq resume` on a sweep."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from valueq.cli import display
from valueq.config.composing import Composer
from valueq.run.folder import RESULT, score_of
from valueq.sweeps import launchers, sweep
from valueq.sweeps.tasks import Outcome


def start(composer: Composer, lines: Sequence[str], workers: int | None) -> None:
    hydra = sweep.shared_settings(composer, lines, workers)
    if not hydra.plugin("sweeper"):
        _carry_out(sweep.begin(composer, lines, hydra, workers))
        return
    folder = hydra.folder("sweep", "sweep")
    with display.heartbeat(lambda: (len(list(folder.glob(f"*/{RESULT}"))), None)):
        launchers.search(composer, lines, hydra, folder)
    display.where(folder)


def resume(
    composer: Composer, folder: Path, steps: object, lines: list[str], workers: int | None
) -> None:
    hydra = sweep.shared_settings(composer, lines, workers)
    _carry_out(sweep.reopen(composer, folder, steps, hydra, workers))


def _carry_out(jobs: sweep.Sweep) -> None:
    with (
        display.heartbeat(lambda: (jobs.progress(), jobs.total)),
        display.tally(jobs.total) as count,
        closing(jobs.run()) as ending,
    ):
        for name, outcome in ending:
            count(f"{name}  {outcome.status}")
    outcomes = jobs.outcomes()
    if jobs.folder.exists():
        rows = [(name, outcome.status, *_figures(outcome)) for name, outcome in outcomes.items()]
        display.table(("run", "status", "return", "steps", "seconds"), rows)
        display.where(jobs.folder)
    if not all(outcome.result for outcome in outcomes.values()):
        raise sweep.failure(outcomes)


def _figures(outcome: Outcome) -> tuple[str, ...]:
    if not (result := outcome.result):
        return "", "", ""
    return (
        display.number(score_of(result)),
        f"{result['steps']:,}",
        f"{result['train_seconds']:.1f}",
    )
