"""Runs jobs side by side in worker processes."""

import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass
from typing import Any

from valueq.cli import display
from valueq.cli.composing import Job
from valueq.cli.main import prepare_process
from valueq.errors import RunError, UsageError


@dataclass
class Outcome:
    status: str
    message: str = ""
    result: dict[str, Any] | None = None

    def __str__(self) -> str:
        return (
            f"return {display.number(self.result['eval']['mean'])}" if self.result else self.status
        )


def run_all(jobs: dict[str, Job], workers: int | None) -> Iterator[tuple[str, Outcome]]:
    count = max(min(workers or len(os.sched_getaffinity(0)), len(jobs)), 1)
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), prepare_process) as pool:
        futures = {pool.submit(attempt, job): name for name, job in jobs.items()}
        for future in as_completed(futures):
            yield futures[future], future.result()


def attempt(job: Job) -> Outcome:
    from valueq.runs.training import run

    try:
        return Outcome("finished", result=run(job.config, job.folder).result)
    except UsageError as error:
        return Outcome("refused", str(error))
    except RunError as error:
        return Outcome("failed", str(error))
