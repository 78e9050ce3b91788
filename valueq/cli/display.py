"""What a run shows: a bar at a terminal, plain lines in a pipe, and a summary at the end."""

import itertools
import shlex
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from valueq.run.folder import Run
from valueq.run.periodic import repeating
from valueq.run.summary import number
from valueq.run.summary import summary as in_words

if TYPE_CHECKING:
    from valueq.learners import Report
    from valueq.run.training import OnProgress

LINES_PER_RUN, LONGEST_SILENCE = 10, 6.0


def say(line: str) -> None:
    """Prints a line at once. A reader that closed the pipe is no reason to lose the run."""
    with suppress(BrokenPipeError):
        print(line, flush=True)


@contextmanager
def progress() -> Iterator[OnProgress]:
    if not sys.stdout.isatty():
        yield _Lines().show
        return
    latest: dict[str, Any] = {}
    with _bar("starting") as live:

        def show(step: int, steps: int, report: Report) -> None:
            latest.update(report)
            live.update(live.task_ids[0], completed=step, total=steps, description=_status(latest))

        yield show


@contextmanager
def tally(total: int) -> Iterator[Callable[[str], None]]:
    """Counts the runs of a sweep. Call it with a line for each one that ends."""
    if not sys.stdout.isatty():
        numbers = itertools.count(1)
        yield lambda line: say(f"{next(numbers)} of {total}  {line}")
        return
    with _bar("runs", total) as live:
        yield lambda line: live.advance(live.task_ids[0])


def heartbeat(progress: Callable[[], tuple[float, int | None]]) -> AbstractContextManager[None]:
    """In a pipe, prints every few seconds how many runs' worth of work is done, and of how many."""
    started = time.monotonic()

    def show() -> None:
        (done, total), seconds = progress(), time.monotonic() - started
        line = f"{done:.2f}{f' of {total}' if total else ''} runs done in {_duration(seconds)}"
        left = f", {_duration(seconds * max(total / done - 1, 0))} left" if total and done else ""
        print(f"{line}{left}\n", end="", flush=True)

    return nullcontext() if sys.stdout.isatty() else repeating(show, LONGEST_SILENCE)


def _duration(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))


def _bar(description: str, total: int | None = None) -> Any:
    from rich import progress as rich

    live = rich.Progress(
        rich.BarColumn(bar_width=24),
        rich.MofNCompleteColumn(),
        rich.TextColumn("{task.description}", markup=False),
        rich.TimeRemainingColumn(compact=True),
        rich.TextColumn("left"),
        transient=True,
        refresh_per_second=4,
    )
    live.add_task(description, total=total)
    return live


class _Lines:
    """Prints a line at each tenth of the run, and in between after a long silence."""

    def __init__(self) -> None:
        self.latest: dict[str, Any] = {}
        self.tenths = 0
        self.printed_at = time.monotonic()
        self.first: tuple[int, float] | None = None

    def show(self, step: int, steps: int, report: Report) -> None:
        self.latest.update(report)
        now, tenths = time.monotonic(), step * LINES_PER_RUN // steps if report else 0
        first_step, began = self.first = self.first or (step, now)
        if tenths > self.tenths or now >= self.printed_at + LONGEST_SILENCE:
            self.tenths, self.printed_at = max(tenths, self.tenths), now
            line = f"step {step:,} of {steps:,}  {_status(self.latest)}"
            if first_step < step < steps:
                left = (now - began) * (steps - step) / (step - first_step)
                line += f"  {_duration(left)} left"
            say(line)


def _status(report: dict[str, Any]) -> str:
    name = "loss" if "train/loss" in report and "train/return" not in report else "return"
    score = number(report[f"train/{name}"]) if f"train/{name}" in report else "-"
    speed = report.get("time/steps_per_second")
    return f"{name} {score}" + (f"  {speed:,.{0 if speed >= 10 else 2}f} steps/s" if speed else "")


def summary(run: Run) -> None:
    print("\n".join(in_words(run.result)))
    where(run.dir)


def where(folder: Path) -> None:
    print(f"Saved in {folder}")
    print(f"Curves:  tensorboard --logdir {shlex.quote(str(folder))}")


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Prints a table, with the first column flush left and the others flush right."""
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    for first, *rest in (headings, *rows):
        cells = (cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True))
        print(first.ljust(widths[0]), *cells, sep="  ")
