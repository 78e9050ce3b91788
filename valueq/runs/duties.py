"""Things that a run does every so often."""

import time
from collections.abc import Callable

# By default a checkpoint comes this often, or as rarely as keeps its cost to this share of a run.
CHECKPOINT_SECONDS, CHECKPOINT_SHARE = 10.0, 0.02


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


class Thrifty:
    """Passes a call on to `action` only if enough time has gone by."""

    def __init__(self, action: Callable[[], None]) -> None:
        self.action = action
        self.due = time.monotonic() + CHECKPOINT_SECONDS

    def __call__(self) -> None:
        started = time.monotonic()
        if started >= self.due:
            self.action()
            ended = time.monotonic()
            self.due = ended + max(CHECKPOINT_SECONDS, (ended - started) / CHECKPOINT_SHARE)
