"""What this machine has: cores to work on, and memory to refuse a run for before it starts."""

import os
import threading
import time
from dataclasses import dataclass
from typing import Any

import psutil

from valueq.errors import UsageError

# From this many weights on, a network gains from more cores or a GPU. Below, it only waits.
LARGE_NETWORK = 1_000_000


@dataclass(frozen=True)
class Compute:
    """Where networks run. `threads` is None where the user has left it to the network's size."""

    engine: str = "auto"
    device: str = "cpu"
    threads: int | None = 1


def cores() -> int:
    """Returns the number of cores that this process may use."""
    return os.process_cpu_count() or 1


def exit_with_parent(delay: float = 0.0) -> None:
    """Starts a thread that ends this child process `delay` seconds after its parent has died."""
    from multiprocessing import parent_process

    def wait_and_exit(parent: Any) -> None:
        parent.join()
        time.sleep(delay)
        os._exit(1)

    threading.Thread(target=wait_and_exit, args=[parent_process()], daemon=True).start()


def require_memory(key: str, count: int, bytes_each: int) -> None:
    """Refuses the setting `key` if the `count` items that it asks for exceed the memory."""
    total = psutil.virtual_memory().total
    if count * bytes_each > total:
        raise UsageError(
            f"{key} asks for {count * bytes_each / 1e9:,.1f} GB, at {bytes_each:,} bytes each, "
            f"and this machine has {total / 1e9:.1f} GB. "
            f"Up to {total // 2 // bytes_each:,} would fit in half of it."
        )
