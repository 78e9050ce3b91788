"""Taking the state of a part as plain data and arrays, and putting it back.

A part lists the attributes that change in `STATE`, or has the methods `state` and `restore`. A ring
also lists in `GROWING` those that it fills from the front, of which the first `added` rows count.
"""

import copy
import random
import sys
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from valueq.transitions import Transitions

PLAIN = (type(None), bool, int, float, str, bytes, np.number, np.bool_, np.record, Transitions)
_SEQUENCES = (list, tuple, deque)
ROWS_AT_ONCE = 4096


class Unsaveable(TypeError):
    """A value in a part's state that a checkpoint cannot hold."""


class Snapshot:
    """Takes the state of parts as plain data. Its arrays are the parts' own, not copies.

    By path, it notes in `shapes` the shape of each array that it meets, and in `objects` all that
    can only be restored into an existing object, such as a generator or a torch module.
    """

    def __init__(self, parts: Mapping[str, Any]) -> None:
        self.parts = parts
        self.shapes: dict[str, list[int]] = {}
        self.objects: dict[str, str] = {}
        self._ids = {id(part) for part in parts.values() if part is not None}

    def of_parts(self) -> dict[str, Any]:
        named = self.parts.items()
        return {name: self._of_object(part, name) for name, part in named if _is_part(part)}

    def of(self, value: Any, path: str) -> Any:
        if isinstance(value, PLAIN):
            return value
        if id(value) in self._ids:  # It has a name of its own.
            return None
        if isinstance(value, np.ndarray) and value.dtype.names:
            self.objects[path] = "an array of records"
            value = value.view(np.uint8).reshape(len(value), value.itemsize)
        if _is_torch(value, "Tensor") or (
            isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
        ):
            self.shapes[path] = list(value.shape)
            return value
        if isinstance(value, dict):
            return {self.of(k, path): self.of(v, f"{path}.{k}") for k, v in value.items()}
        if type(value) in (*_SEQUENCES, set, frozenset):
            return _like(value, (self.of(each, f"{path}.{n}") for n, each in enumerate(value)))
        return self._of_object(value, path)

    def _of_object(self, value: Any, path: str) -> Any:
        self.objects[path] = f"a {type(value).__name__}"
        if accessors := _accessors(value):
            return self.of(accessors[0](), path)
        if not hasattr(value, "STATE"):
            kind = f"an array of {value.dtype}" if isinstance(value, np.ndarray) else None
            raise Unsaveable(f"{path} is {kind or self.objects[path]}")
        if isinstance(value.STATE, str) or not all(hasattr(value, name) for name in value.STATE):
            raise Unsaveable(f"{path} does not have each attribute of STATE = {value.STATE!r}")
        fields = {name: getattr(value, name) for name in value.STATE}
        fields |= {name: fields[name][: value.added] for name in getattr(value, "GROWING", ())}
        return self.of(fields, path)


class Restorer:
    """Puts a snapshot's data back. Arrays are filled in place, because parts hold views of them."""

    def __init__(self, parts: Mapping[str, Any]) -> None:
        self.parts = parts
        self._ids = {id(part) for part in parts.values() if part is not None}
        self._filled: dict[int, Any] = {}

    def restore(self, data: Mapping[str, Any]) -> None:
        for name, part in self.parts.items():
            if name in data and _is_part(part):
                self._into_object(part, data[name])

    def restore_attribute(self, owner: Any, name: str, saved: Any) -> None:
        setattr(owner, name, self._into(getattr(owner, name, None), saved))

    def _into(self, value: Any, saved: Any) -> Any:
        """Returns `value` in the saved state or, where it cannot be changed, its replacement."""
        if id(value) in self._ids:
            return value
        if _is_part(value) or _accessors(value):
            return self._into_object(value, saved)
        if isinstance(value, np.ndarray) or _is_torch(value, "Tensor"):
            return self._into_array(value, saved)
        if isinstance(value, dict) and isinstance(saved, dict):
            value, old = copy.copy(value), value  # Keeps a defaultdict's factory.
            value.clear()
            for key, each in saved.items():
                value[key] = self._into(old.get(key), each)
            return value
        if isinstance(value, _SEQUENCES) and isinstance(saved, _SEQUENCES):
            present = [*value, *[None] * len(saved)]
            return _like(saved, map(self._into, present, saved, strict=False))
        return _owned(saved)

    def _into_object(self, value: Any, saved: Any) -> Any:
        if accessors := _accessors(value):
            accessors[1](_owned(saved))
            return value
        growing = [name for name in getattr(value, "GROWING", ()) if name in saved]
        for name in value.STATE:
            if name in saved and name not in growing:
                self.restore_attribute(value, name, saved[name])
        for name in growing:
            rows = getattr(value, name)[: value.added]
            if len(rows) != len(saved[name]):
                raise ValueError(f"{len(saved[name]):,} rows were stored, not {len(rows):,}")
            for first in range(0, len(rows), ROWS_AT_ONCE):  # A device needs no second copy.
                chunk = slice(first, first + ROWS_AT_ONCE)
                _fill(rows[chunk], saved[name][chunk])
        return value

    def _into_array(self, value: Any, saved: Any) -> Any:
        if not isinstance(saved, np.ndarray) and not _is_torch(saved, "Tensor"):
            return _owned(saved)
        if isinstance(value, np.ndarray) and value.dtype.names:
            saved = saved.view(value.dtype)[:, 0]
        is_alike = value.shape == saved.shape and _dtype(value) == _dtype(saved)
        # Two attributes that began as one array may have parted since.
        if not is_alike or not _equal(self._filled.setdefault(id(value), saved), saved):
            return _owned(saved)
        _fill(value, saved)
        return value


def _is_part(value: Any) -> bool:
    return hasattr(value, "STATE") or (hasattr(value, "state") and hasattr(value, "restore"))


def _is_torch(value: Any, kind: str) -> bool:
    """Returns whether it is of that torch class, without importing torch for a table."""
    return "torch" in sys.modules and isinstance(value, getattr(sys.modules["torch"], kind))


def _accessors(value: Any) -> tuple[Callable[[], Any], Callable[[Any], Any]] | None:
    """Returns the functions that get and set an object's state, if it has such."""
    if isinstance(value, np.random.Generator):
        bits = value.bit_generator
        return lambda: bits.state, lambda state: setattr(bits, "state", state)
    if isinstance(value, random.Random):
        return value.getstate, value.setstate
    for names in (
        ("state", "restore"),
        ("state_dict", "load_state_dict"),
        ("get_state", "set_state"),
    ):
        if all(callable(getattr(value, name, None)) for name in names):
            return getattr(value, names[0]), getattr(value, names[1])
    return None


def _like(container: Any, items: Iterable[Any]) -> Any:
    return deque(items, container.maxlen) if type(container) is deque else type(container)(items)


def _dtype(array: Any) -> str:
    return str(array.dtype).removeprefix("torch.")


def _equal(one: Any, other: Any) -> bool:
    return one is other or np.array_equal(one, other)


def _fill(value: Any, saved: Any) -> None:
    if isinstance(value, np.ndarray):
        is_bytes = value.dtype.names and not saved.dtype.names
        value[...] = saved.view(value.dtype)[:, 0] if is_bytes else np.asarray(saved)
    else:
        value.detach().copy_(sys.modules["torch"].as_tensor(saved))


def _owned(saved: Any) -> Any:
    """Returns a copy, because saved arrays are views of the checkpoint's file."""
    return copy.deepcopy(saved)
