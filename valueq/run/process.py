"""The state of the whole process: signals, thread pools, environment variables and the log."""

import gc
import logging
import os
import shlex
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits


class Interrupted(KeyboardInterrupt):
    """A run that stopped in good order on a signal."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number

    def resumable_in(self, folder: Path) -> Interrupted:
        """Returns the same stop, with the command that goes on from it."""
        message = f"{self} To go on: valueq resume {shlex.quote(str(folder))}"
        return Interrupted(message, self.signal_number)


class _SignalNotes:
    """A signal handler that only takes note, until Ctrl-C comes a second time."""

    def __init__(self) -> None:
        self.received: list[int] = []

    def __call__(self, number: int, frame: Any) -> None:
        if number == signal.SIGINT and number in self.received:
            raise KeyboardInterrupt
        self.received.append(number)


@contextmanager
def deferred_signals(*others: int) -> Iterator[list[int]]:
    """Notes Ctrl-C, SIGTERM and any others in a list, so that a run can stop between two updates.

    A second Ctrl-C interrupts at once. A block inside another shares the outer one's list.
    """
    current = signal.getsignal(signal.SIGTERM)
    notes = current if isinstance(current, _SignalNotes) else _SignalNotes()
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, *others):
                restore.callback(signal.signal, number, signal.signal(number, notes))
        yield notes.received


@contextmanager
def compute_threads(count: int, has_network: bool = False) -> Iterator[None]:
    """Limits torch and BLAS to `count` threads.

    Beside a network BLAS gets one, because its threads would compete with torch's. On a GPU,
    convolutions add in a fixed order, so that a seed gives the same run every time.
    """
    with ExitStack() as restore:
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
            cudnn = torch.backends.cudnn
            restore.callback(setattr, cudnn, "deterministic", cudnn.deterministic)
            cudnn.deterministic = True
        restore.enter_context(threadpool_limits(1 if has_network else count, user_api="blas"))
        yield


@contextmanager
def environment_variables(variables: Mapping[str, str]) -> Iterator[None]:
    """Sets these variables, and afterwards puts back what was there."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


def find_modules_in_working_directory() -> None:
    """Puts it last on the import path, so that a file there cannot hide an installed package."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def prepare_process() -> None:
    """Sets up the log and the garbage collector, in a process that is valueq's own."""
    # Importing torch and Numba makes a million lasting objects, which the default would scan often.
    gc.set_threshold(1_000_000)
    log = logging.getLogger("valueq")
    log.addHandler(_StandardError())
    log.setLevel(logging.INFO)
    log.propagate = False


class _StandardError(logging.Handler):
    """Looks the stream up each time, because a progress bar replaces it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)
