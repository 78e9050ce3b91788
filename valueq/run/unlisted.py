"""Saving the attributes that a user's part changes without listing them in `STATE`."""

import pickle
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from valueq.run.state import Restorer, Snapshot, Unsaveable

Key = tuple[str, str]  # The names of a part and of its attribute.


class Unlisted:
    """Holds each such attribute that differs from what it was when the run was built."""

    def __init__(self, parts: Mapping[str, Any]) -> None:
        self.parts = parts
        self.at_start = {key: (_checksum(data), objects) for key, data, objects in self._taken()}

    def state(self) -> dict[Key, Any]:
        changed = {}
        for key, data, objects in self._taken():
            checksum, restorable = self.at_start.get(key, (None, set()))
            if objects <= restorable and _checksum(data) != checksum:
                changed[key] = data
        return changed

    def restore(self, state: dict[Key, Any]) -> None:
        restorer = Restorer(self.parts)
        for (name, attribute), data in state.items():
            restorer.restore_attribute(self.parts[name], attribute, data)

    def _taken(self) -> Iterator[tuple[Key, Any, set[str]]]:
        """Yields each attribute that can be saved, with its data and the objects within it."""
        for name, part in self.parts.items():
            if type(part).__module__.startswith("valueq.") or hasattr(part, "restore"):
                continue
            for attribute, value in getattr(part, "__dict__", {}).items():
                if attribute not in getattr(part, "STATE", ()):
                    snapshot = Snapshot(self.parts)
                    with suppress(Unsaveable):
                        data = snapshot.of(value, attribute)
                        yield (name, attribute), data, set(snapshot.objects)


def _checksum(data: Any) -> int:
    return zlib.crc32(pickle.dumps(data))
