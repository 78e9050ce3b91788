"""Value-based reinforcement learning. `train` runs a method, and `load` opens its policy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from valueq.errors import RunError, UsageError

if TYPE_CHECKING:
    from valueq.api import train
    from valueq.runs.policy_file import load

__version__ = "0.1.0"
__all__ = ["RunError", "UsageError", "load", "train"]

# Imported on first use, so that `valueq --help` waits for neither Hydra nor Numba.
_HOMES = {"train": "valueq.api", "load": "valueq.runs.policy_file"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'valueq' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
