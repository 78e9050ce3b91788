"""Things that are done every so many steps, or every so many seconds."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


class Periodic:
    """Calls `action` at the first chance on or after each multiple of `period` steps.

    With no period, it does so on every step at first, and then after each further 4% of the steps.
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
def repeating(action: Callable[[], None], seconds: float) -> Iterator[None]:
    """Calls `action` at this interval from a thread, however long the caller's own work takes."""
    stopped = threading.Event()

    def repeat() -> None:
        with suppress(BrokenPipeError):
            while not stopped.wait(seconds):
                action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
