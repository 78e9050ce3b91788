"""Things that a run does every so often."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

HEARTBEAT_SECONDS = 2.0


class Duty:
    """Done at the first chance on or after each multiple of `period` steps.

    With no period, on every step at first and then after each further 4% of the steps so far.
    """

    def __init__(self, action: Callable[[], None], period: int | None, step: int) -> None:
        self.action = action
        self.period = period
        self.due = self._next_after(step)

    def perform_if_due(self, step: int) -> int:
        """Returns the step at which it is next due."""
        if step >= self.due:
            self.action()
            self.due = self._next_after(step)
        return self.due

    def _next_after(self, step: int) -> int:
        return (step // self.period + 1) * self.period if self.period else step + 1 + step // 25


@contextmanager
def heartbeat(action: Callable[[], None]) -> Iterator[None]:
    """Calls `action` every few seconds from a thread, however long a step or an update takes."""
    stopped = threading.Event()

    def beat() -> None:
        while not stopped.wait(HEARTBEAT_SECONDS):
            action()

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
