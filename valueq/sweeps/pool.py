"""Runs jobs side by side, in worker processes whose death costs only the job in hand."""

import gc
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from valueq.cli.main import prepare_process
from valueq.errors import RunError, UsageError
from valueq.machine import cores
from valueq.runs.folder import CONFIG
from valueq.runs.process import Interrupted, deferred_signals

SECONDS_BETWEEN_LOOKS = 0.2


@dataclass
class Task:
    """With no `config`, or with `again` and a folder that has one, it resumes the folder's run."""

    folder: Path
    config: dict[str, Any] | None = None
    again: bool = False
    steps: object = None


@dataclass
class Outcome:
    status: str
    message: str = ""
    result: dict[str, Any] | None = None


# Tasks that wait for a worker, each with a name for its outcome.
Jobs = deque[tuple[str, Task]]


def sharing_cores(config: dict[str, Any]) -> dict[str, Any]:
    """A job runs beside others, so it takes one compute thread unless it was given a number."""
    return config | {"threads": config.get("threads") or 1}


def attempt(task: Task) -> Outcome:
    from valueq.runs import training

    try:
        if task.config is None or (task.again and (task.folder / CONFIG).exists()):
            run = training.resume(task.folder, task.steps)
        else:
            config = task.config | ({} if task.steps is None else {"steps": task.steps})
            run = training.run(config, task.folder)
    except UsageError as error:
        return Outcome("refused", str(error))
    except RunError as error:
        return Outcome("failed", str(error))
    except KeyboardInterrupt as stop:
        return Outcome("interrupted", str(stop))
    except Exception as error:  # Such as a user's own part that raises as it is built.
        return Outcome("failed", f"{type(error).__name__}: {error}")
    return Outcome("finished", result=run.result)


class Worker:
    """One process, which is replaced if it dies."""

    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        self.executor = ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), _prepare_worker
        )
        self.pid = self.executor.submit(os.getpid)

    def submit(self, task: Task) -> Future[Outcome]:
        try:
            return self.executor.submit(_attempt_and_tidy, task)
        except BrokenProcessPool:
            self._start()
            return self.executor.submit(_attempt_and_tidy, task)

    def ask_to_stop(self) -> None:
        if self.pid.done() and not self.pid.exception():
            with suppress(ProcessLookupError):
                os.kill(self.pid.result(), signal.SIGTERM)


class Pool:
    def __init__(self, size: int | None, jobs: int) -> None:
        if size is not None and size < 1:
            raise UsageError("--jobs takes a number above 0.")
        self.workers = [Worker() for _ in range(min(size or cores(), jobs))]

    def run(self, waiting: Jobs) -> Iterator[tuple[str, Outcome]]:
        """Yields outcomes as they come, and takes jobs that are added to `waiting` meanwhile.

        On a signal, it lets the running jobs checkpoint, and then raises.
        """
        idle = list(self.workers)
        running: dict[Future[Outcome], tuple[str, Worker]] = {}
        with deferred_signals() as signals:
            while running or (waiting and not signals):
                while waiting and idle and not signals:
                    (name, task), worker = waiting.popleft(), idle.pop()
                    running[worker.submit(task)] = name, worker
                for _, worker in running.values() if signals else ():
                    worker.ask_to_stop()
                for future in wait(running, SECONDS_BETWEEN_LOOKS, FIRST_COMPLETED).done:
                    name, worker = running.pop(future)
                    idle.append(worker)
                    died = Outcome("failed", "Its process died: killed, or out of memory.")
                    yield name, died if future.exception() else future.result()
        if signals:
            raise Interrupted("Stopped.", signals[0])

    def close(self) -> None:
        for worker in self.workers:
            worker.executor.shutdown(cancel_futures=True)


def _attempt_and_tidy(task: Task) -> Outcome:
    """A cycle can hold a finished run's replay, and a worker collects too rarely to notice."""
    outcome = attempt(task)
    gc.collect()
    gc.freeze()  # What is left is the libraries, which the next collection need not scan.
    return outcome


def _prepare_worker() -> None:
    """Between jobs a worker ignores signals: the parent decides what stops."""
    prepare_process()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_die_with_parent, daemon=True).start()


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
