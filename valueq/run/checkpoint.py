"""A run's checkpoint: the state of each part, and what that state was made under."""

import functools
import hashlib
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from valueq.config.layers import flatten
from valueq.errors import RunError, UsageError
from valueq.run import migrations
from valueq.run.folder import CHECKPOINT
from valueq.run.state import Restorer, Snapshot, Unsaveable
from valueq.run.unlisted import Unlisted
from valueq.spaces import Spaces
from valueq.storage import FORMAT_VERSION, open_arrays, write_arrays
from valueq.transitions import Transitions, record_type

# These say where a run is carried out and how it is watched, so they may change on the way.
_FREE_SETTINGS = (
    "steps",
    "device",
    "engine",
    "threads",
    "log_every",
    "eval",
    "checkpoint",
    "tuned",
)
_CONTAINERS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_WHAT_FITS = (
    "STATE may name numbers, text, arrays, tensors, transitions, and lists, tuples, sets, deques "
    "and dicts of those. Generators, torch modules, optimizers and objects with a STATE of "
    "their own must exist from the start. For anything else, give the part state() and "
    "restore(state)."
)


class Checkpoint:
    """Made before training, when it refuses a state that could not be saved."""

    def __init__(
        self,
        parts: Mapping[str, Any],
        config: dict[str, Any],
        spaces: Spaces,
        log_sha256: str | None = None,
    ) -> None:
        self.parts = {**parts, "unlisted": Unlisted(parts)}
        self.settings = flatten(config)
        self.spaces = spaces
        self.file_key = "data.file" if log_sha256 else "env.id"
        self.env_sha256 = log_sha256 or _digest(config["env"]["id"])
        try:
            self.fresh = self._snapshot_without_source()
        except Unsaveable as error:
            raise UsageError(f"A checkpoint cannot be written: {error}. {_WHAT_FITS}") from None

    def require_saveable(self) -> None:
        """Stops a run whose state has grown into something that could not be restored."""
        try:
            for path, kind in self._snapshot_without_source().objects.items():
                if path not in self.fresh.objects:
                    raise Unsaveable(f"{path} is {kind} that was made during training")
        except Unsaveable as error:
            raise RunError(f"a checkpoint cannot be written: {error}. {_WHAT_FITS[:-1]}") from None

    def save(self, folder: Path) -> None:
        self.require_saveable()
        arrays: dict[str, np.ndarray] = {}
        header = {
            "settings": self.settings,
            "spaces": self.spaces.describe(),
            "env_sha256": self.env_sha256,
            "shapes": self.fresh.shapes,
            "state": _encode(Snapshot(self.parts).of_parts(), arrays),
        }
        write_arrays(folder / CHECKPOINT, header, arrays)

    def load(self, folder: Path) -> None:
        """Raises UsageError, naming the change, if this run is not the one that was saved."""
        path = folder / CHECKPOINT
        version, header, arrays = open_arrays(path)
        try:
            if version < FORMAT_VERSION:
                header = migrations.checkpoint(header, arrays, folder, self.settings)
            else:
                header["state"] = _decode(header["state"], arrays, record_type(self.spaces))
            if changes := self._changes(header):
                raise UsageError(
                    f"{folder} cannot go on, because {'; '.join(changes[:5])}. Undo that, or start "
                    "a new run with valueq train."
                )
            Restorer(self.parts).restore(header["state"])
        except UsageError:
            raise
        except (LookupError, TypeError, ValueError, RuntimeError) as error:
            raise UsageError(f"{path} does not fit this run's parts ({error!r}).") from error

    def _snapshot_without_source(self) -> Snapshot:
        """Leaves out the source, because asking for its state may step the environment."""
        snapshot = Snapshot(self.parts | {"source": None, "unlisted": None})
        snapshot.of_parts()
        return snapshot

    def _changes(self, header: dict[str, Any]) -> list[str]:
        then, now = header["settings"], self.settings
        keys = [key for key in then | now if key.partition(".")[0] not in _FREE_SETTINGS]
        if digest := header["env_sha256"]:  # The file may have moved.
            if digest != self.env_sha256:
                return [f"the contents of {now[self.file_key]} have changed since the checkpoint"]
            keys.remove(self.file_key)
        settings = [
            f"{key} was {then.get(key, 'not set')} and is now {now.get(key, 'not set')}"
            for key in keys
            if then.get(key) != now.get(key)
        ]
        old, new = Spaces.restore(header["spaces"] or self.spaces.describe()), self.spaces
        spaces = [
            f"the {name} space was {getattr(old, part).space} and is now {getattr(new, part).space}"
            for name, part in (("observation", "single"), ("action", "actions"))
            if old.describe()[f"{name}s"] != new.describe()[f"{name}s"]
        ]
        shapes = [
            f"{path} had shape {tuple(shape)} and now has {tuple(self.fresh.shapes[path])}"
            for path, shape in header["shapes"].items()
            if self.fresh.shapes.get(path, shape) != shape
        ]
        return settings or spaces or shapes


def _digest(env_id: str) -> str | None:
    """Returns the SHA-256 of an environment that is a file."""
    if not env_id.lower().endswith(".npz"):
        return None
    with Path(env_id).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Returns a snapshot's data as JSON that keeps each type, and moves its arrays to `arrays`."""

    def stored(kind: str, array: Any) -> dict[str, str]:
        arrays[name := str(len(arrays))] = array
        return {kind: name}

    match value:
        case np.str_():
            return str(value)
        case Transitions():
            return stored("transitions", value.bytes)
        case np.record():
            return stored("step", np.frombuffer(value.tobytes(), np.uint8))
        case np.generic():
            return stored("scalar", np.asarray(value))
        case None | int() | float() | str():
            return value
        case bytes():
            return {"bytes": value.hex()}
        case np.ndarray():
            return stored("array", value)
        case dict():
            return {"dict": [[_encode(each, arrays) for each in pair] for pair in value.items()]}
        case deque():
            return {"deque": [_encode(each, arrays) for each in value], "maxlen": value.maxlen}
        case list() | tuple() | set() | frozenset():
            return {type(value).__name__: [_encode(each, arrays) for each in value]}
    return stored("tensor", value.numpy(force=True))


def _decode(value: Any, arrays: dict[str, np.ndarray], record: np.dtype) -> Any:
    """Reverses `_encode`. `record` is the layout of a transition."""
    decode = functools.partial(_decode, arrays=arrays, record=record)
    match value:
        case {"transitions": name}:
            return Transitions(arrays[name].view(record)[:, 0])
        case {"step": name}:
            return Transitions(arrays[name].view(record))[0]
        case {"scalar": name}:
            return arrays[name][()]
        case {"bytes": digits}:
            return bytes.fromhex(digits)
        case {"array": name}:
            return arrays[name]
        case {"tensor": name}:
            import torch

            return torch.from_numpy(arrays[name])
        case {"dict": pairs}:
            return {decode(key): decode(each) for key, each in pairs}
        case {"deque": items, "maxlen": maxlen}:
            return deque(map(decode, items), maxlen)
        case dict():
            ((kind, items),) = value.items()
            return _CONTAINERS[kind](map(decode, items))
    return value
