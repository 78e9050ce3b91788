"""Runs jobs side by side, in worker processes whose death costs only the job in hand."""

import ctypes
import gc
import multiprocessing
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from typing import Any

from valueq.errors import UsageError
from valueq.machine import cores, exit_with_parent
from valueq.run.process import (
    Interrupted,
    deferred_signals,
    environment_variables,
    prepare_process,
)
from valueq.sweeps.tasks import Jobs, Outcome, Task, attempt

SECONDS_BETWEEN_LOOKS = 0.2
_GPUS = "CUDA_VISIBLE_DEVICES"
_PR_SET_PDEATHSIG = 1
_SPAWN = multiprocessing.get_context("spawn")
# In a worker, the share of its job that is done, in memory that the parent reads.
_share_done: Any = None


class Worker:
    """One process, started for its first job, and replaced if it dies.

    It is also replaced for a job with other environment variables, since libraries read them once.
    """

    def __init__(self, environment: dict[str, str]) -> None:
        self.environment = environment
        self.share_done = _SPAWN.RawValue("d")
        self._executor: ProcessPoolExecutor | None = None
        self._started_with: dict[str, str] = {}

    def submit(self, task: Task) -> Future[Outcome]:
        environment = self.environment | task.environment
        if self._executor and environment == self._started_with:
            with suppress(BrokenProcessPool):
                return self._executor.submit(_attempt_and_tidy, task)
        self.close()
        self._started_with = environment
        with environment_variables(environment):
            self._executor = ProcessPoolExecutor(1, _SPAWN, _prepare_worker, (self.share_done,))
            self._pid = self._executor.submit(os.getpid)
        return self._executor.submit(_attempt_and_tidy, task)

    def send_signal(self, number: int) -> None:
        if self._pid.done() and not self._pid.exception():
            with suppress(ProcessLookupError):
                os.kill(self._pid.result(), number)

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown(cancel_futures=True)


class Pool:
    """Has `size` workers, or one for each core, and deals the machine's GPUs out among them."""

    def __init__(self, size: int | None, jobs: int) -> None:
        if size is not None and size < 1:
            raise UsageError("--jobs takes a number above 0.")
        gpus = _visible_gpus()
        self.workers = [
            Worker({_GPUS: gpus[number % len(gpus)]} if len(gpus) > 1 else {})
            for number in range(min(size or cores(), jobs))
        ]

    def run(
        self, waiting: Jobs, prepare: Callable[[], bool] = lambda: False
    ) -> Iterator[tuple[str, Outcome]]:
        """Yields outcomes as they come, and takes jobs that are added to `waiting` meanwhile.

        While the workers train it calls `prepare`, which may add jobs, until that returns False.
        On a signal, it lets the running jobs checkpoint, and then raises.
        """
        idle, is_preparing = list(reversed(self.workers)), True
        running: dict[Future[Outcome], tuple[str, Worker]] = {}
        try:
            with deferred_signals() as signals:
                while running or ((waiting or is_preparing) and not signals):
                    while waiting and idle and not signals:
                        (name, task), worker = waiting.popleft(), idle.pop()
                        running[worker.submit(task)] = name, worker
                    for _, worker in running.values() if signals else ():
                        worker.send_signal(signal.SIGTERM)
                    is_preparing = is_preparing and not signals and prepare()
                    patience = 0 if is_preparing else SECONDS_BETWEEN_LOOKS
                    for future in wait(running, patience, FIRST_COMPLETED).done:
                        name, worker = running.pop(future)
                        worker.share_done.value = 0
                        idle.append(worker)
                        died = Outcome("failed", "Its process died: killed, or out of memory.")
                        yield name, died if future.exception() else future.result()
        finally:  # After a second Ctrl-C, a job that hangs must not keep the sweep waiting.
            for _, worker in running.values():
                worker.send_signal(signal.SIGKILL)
        if signals:
            raise Interrupted("Stopped.", signals[0])

    def under_way(self) -> float:
        """Returns the work done on jobs whose outcomes are still to come, in whole runs."""
        return sum(worker.share_done.value for worker in self.workers)

    def close(self) -> None:
        for worker in self.workers:
            worker.close()


def _visible_gpus() -> list[str]:
    """Asks the driver, because importing torch to count them would delay every sweep."""
    if _GPUS in os.environ:
        return os.environ[_GPUS].replace(",", " ").split()
    command = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    try:
        return subprocess.check_output(
            command, text=True, stderr=subprocess.DEVNULL, timeout=20
        ).split()
    except OSError, subprocess.SubprocessError:
        return []


def _attempt_and_tidy(task: Task) -> Outcome:
    """Runs a task and collects garbage, since a cycle can hold a finished run's replay."""
    outcome = attempt(task, _note_progress)
    gc.collect()
    gc.freeze()  # What is left is the libraries, which the next collection need not scan.
    return outcome


def _note_progress(step: int, steps: int, *_: object) -> None:
    _share_done.value = step / steps


def _prepare_worker(share_done: Any) -> None:
    """Sets up a worker, which ignores signals between jobs: the parent decides what stops."""
    global _share_done
    _share_done = share_done
    prepare_process()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    exit_with_parent()
    if sys.platform == "linux":  # That thread cannot run while compiled code holds the GIL.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
