"""Lines that show a sweep or a search to be alive while none of its runs ends."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

SECONDS_BETWEEN_LINES = 8.0


@contextmanager
def heartbeat(progress: Callable[[], tuple[float, int | None]]) -> Iterator[None]:
    """In a pipe, prints every few seconds how many runs' worth of work is done, and of how many."""
    started, ended = time.monotonic(), threading.Event()

    def beat() -> None:
        with suppress(BrokenPipeError):
            while not sys.stdout.isatty() and not ended.wait(SECONDS_BETWEEN_LINES):
                print(_line(*progress(), time.monotonic() - started) + "\n", end="", flush=True)

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def _line(done: float, total: int | None, seconds: float) -> str:
    so_far = timedelta(seconds=round(seconds))
    if not total:
        return f"{done:.2f} runs done in {so_far}"
    left = f", {timedelta(seconds=round(seconds * max(total / done - 1, 0)))} left" if done else ""
    return f"{done:.2f} of {total} runs done in {so_far}{left}"
