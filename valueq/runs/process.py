"""Process-wide state that a run borrows and gives back: signals and thread pools."""

import shlex
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits


class Interrupted(KeyboardInterrupt):
    """A run that stopped in good order on a signal."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number

    def resumable_in(self, folder: Path) -> "Interrupted":
        message = f"{self} To go on: valueq resume {shlex.quote(str(folder))}"
        return Interrupted(message, self.signal_number)


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Notes Ctrl-C and SIGTERM in a list, so that a run can stop between two updates.

    A second Ctrl-C interrupts at once.
    """
    received: list[int] = []

    def note(number: int, frame: Any) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                restore.callback(signal.signal, number, signal.signal(number, note))
        yield received


@contextmanager
def compute_threads(count: int, has_network: bool = False) -> Iterator[None]:
    """A network's engine has threads of its own, which those of BLAS would fight."""
    with ExitStack() as restore:
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        restore.enter_context(threadpool_limits(1 if has_network else count, user_api="blas"))
        yield
