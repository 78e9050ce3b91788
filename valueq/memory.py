"""Refusing, before a run starts, what cannot fit in this machine's memory."""

import psutil

from valueq.errors import UsageError


def require_memory(key: str, count: int, bytes_each: int) -> None:
    """`key` is the setting that asks for `count` items."""
    total = psutil.virtual_memory().total
    if count * bytes_each > total:
        raise UsageError(
            f"{key} asks for {count * bytes_each / 1e9:,.1f} GB, at {bytes_each:,} bytes each, "
            f"and this machine has {total / 1e9:.1f} GB. "
            f"Up to {total // 2 // bytes_each:,} would fit in half of it."
        )
