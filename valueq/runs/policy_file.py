"""Saving and loading policies. A policy file stands alone: spaces, description and weights."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from valueq.errors import UsageError
from valueq.runs.files import read_arrays, write_arrays
from valueq.runs.policy import Policy
from valueq.spaces import Spaces
from valueq.values import QFunction, restore_any

Which = Literal["final", "best"]
FILE_NAMES = {"final": "policy.safetensors", "best": "best.safetensors"}


def save(folder: Path, which: Which, spaces: Spaces, q: QFunction, **notes: Any) -> None:
    description, weights = q.saved()
    header = {"spaces": spaces.describe(), "q": description, **notes}
    write_arrays(folder / FILE_NAMES[which], header, weights)


def load(run: str | os.PathLike[str], which: Which = "final", trust: bool = False) -> Policy:
    """Opens the final or the best-evaluated policy in a run's folder, or a policy file itself.

    It imports nothing that the file names, such as your own network class, unless `trust`.
    """
    if which not in FILE_NAMES:
        raise UsageError(f"which must be final or best, not {which!r}.")
    path = Path(run) if Path(run).is_file() else Path(run) / FILE_NAMES[which]
    if not path.is_file():
        raise UsageError(f"There is no policy at {path}. Give the folder of one trained run.")
    header, weights = read_arrays(path)
    if not trust and (targets := sorted(set(_targets(header)))):
        raise UsageError(
            f"{path} was trained with {', '.join(targets)}, and loading would import and run that. "
            "If you trust the file, call valueq.load(..., trust=True)."
        )
    try:
        spaces = Spaces.restore(header["spaces"])
        return Policy(spaces, restore_any(spaces, header["q"], weights))
    except UsageError:
        raise
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"{path} holds no policy that valueq can read ({error!r}).") from error


def best_score(folder: Path) -> float:
    path = folder / FILE_NAMES["best"]
    return read_arrays(path)[0]["score"] if path.exists() else -math.inf


def _targets(data: Any) -> Iterator[str]:
    if isinstance(data, dict) and "_target_" in data:
        yield str(data["_target_"])
    elif isinstance(data, dict | list):
        for value in data.values() if isinstance(data, dict) else data:
            yield from _targets(value)
