"""Saving and loading policies. A policy file stands alone: spaces, description and weights."""

import os
from importlib import import_module
from pathlib import Path
from typing import Literal

from valueq.errors import UsageError
from valueq.runs.files import read_arrays, write_arrays
from valueq.runs.policy import Policy
from valueq.spaces import Spaces
from valueq.values import QFunction

Which = Literal["final", "best"]
FILE_NAMES = {"final": "policy.safetensors", "best": "best.safetensors"}

# A file names a kind, never a module, so it cannot choose what gets imported.
_READERS = {"network": "valueq.values.neural"}


def save(folder: Path, which: Which, spaces: Spaces, q: QFunction) -> None:
    description, weights = q.saved()
    header = {"spaces": spaces.describe(), "q": description}
    write_arrays(folder / FILE_NAMES[which], header, weights)


def load(run: str | os.PathLike[str], which: Which = "final") -> Policy:
    """Opens the final or the best-evaluated policy in a run's folder, or a policy file itself."""
    if which not in FILE_NAMES:
        raise UsageError(f"which must be final or best, not {which!r}.")
    path = Path(run) if Path(run).is_file() else Path(run) / FILE_NAMES[which]
    if not path.is_file():
        raise UsageError(f"There is no policy at {path}. Give the folder of one trained run.")
    header, weights = read_arrays(path)
    kind = header.get("q", {}).get("kind")
    if kind not in _READERS:
        raise UsageError(f"{path} holds no policy that this valueq can read.")
    spaces = Spaces.restore(header["spaces"])
    return Policy(spaces, import_module(_READERS[kind]).restore(spaces, header["q"], weights))
