"""A user's own objects as JSON and arrays, for a policy file.

An object is taken apart by Python's copy protocol, so `__getstate__` can leave attributes out.
Every class or function is recorded under `_target_`, and nothing else is ever imported or called.
"""

import copyreg
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np

from valueq.compiled import Array
from valueq.settings import locate

_NEW: Any = copyreg.__newobj__  # type: ignore[attr-defined]
_SEQUENCES = {"list": list, "tuple": tuple, "set": set}


@dataclass
class Packer:
    """Turns objects into plain data, and collects their arrays in `arrays`.

    `known` gives the plain form of an object that has one of its own, and otherwise None.
    """

    known: Callable[[Packer, Any], Any]
    arrays: dict[str, Array] = field(default_factory=dict)

    def pack(self, value: Any) -> Any:
        kind, torch = type(value), sys.modules.get("torch")
        if value is None or kind in (bool, int, float, str):
            return value
        if kind in _SEQUENCES.values():
            return {kind.__name__: [self.pack(each) for each in value]}
        if kind is dict:
            return {"dict": [[self.pack(key), self.pack(each)] for key, each in value.items()]}
        if kind is bytes:
            return {"bytes": self.pack(np.frombuffer(value, np.uint8))}
        if (plain := self.known(self, value)) is not None:
            return {"known": plain}
        if isinstance(value, np.generic):
            return {"scalar": self.pack(np.asarray(value))}
        if kind is np.ndarray and value.dtype.kind in "biuf":
            self.arrays[name := str(len(self.arrays))] = value
            return {"array": name}
        if torch and isinstance(value, torch.Tensor):
            return {"_target_": "torch.tensor", "call": self.pack((value.numpy(force=True),))}
        if isinstance(value, type | FunctionType | BuiltinFunctionType | np.ufunc):
            return {"_target_": _path_of(value)}
        return self._pack_object(*value.__reduce_ex__(4))

    def _pack_object(
        self, make: Any, arguments: Any, state: Any = None, items: Any = None, pairs: Any = None
    ) -> dict[str, Any]:
        how = "call"
        if make is _NEW:
            how, make, arguments = "new", arguments[0], arguments[1:]
        return {
            "_target_": _path_of(make),
            how: self.pack(tuple(arguments)),
            "state": self.pack(state),
            "items": self.pack(list(items or ())),
            "pairs": self.pack(dict(pairs or ())),
        }


@dataclass
class Unpacker:
    """Reverses a `Packer`. This imports and runs what the data names, so it needs trust."""

    known: Callable[[Unpacker, Any], Any]
    arrays: dict[str, Array]

    def unpack(self, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        if "_target_" in data:
            return self._unpack_object(data)
        ((tag, content),) = data.items()
        match tag:
            case "dict":
                return {self.unpack(key): self.unpack(each) for key, each in content}
            case "bytes":
                return self.unpack(content).tobytes()
            case "scalar":
                return self.unpack(content)[()]
            case "array":
                return self.arrays[content]
            case "known":
                return self.known(self, content)
        return _SEQUENCES[tag](map(self.unpack, content))

    def _unpack_object(self, data: dict[str, Any]) -> Any:
        make = locate("The policy", data["_target_"])
        if "new" in data:
            value = _NEW(make, *self.unpack(data["new"]))
        elif "call" in data:
            value = make(*self.unpack(data["call"]))
        else:
            return make
        if (state := self.unpack(data.get("state"))) is not None:
            _set_state(value, state)
        for item in self.unpack(data.get("items", ())):
            value.append(item)
        for key, item in self.unpack(data.get("pairs", {"dict": []})).items():
            value[key] = item
        return value


def _set_state(value: Any, state: Any) -> None:
    if hasattr(value, "__setstate__"):
        value.__setstate__(state)
        return
    for attributes in state if isinstance(state, tuple) else [state]:  # A pair, if it has slots.
        for name, each in (attributes or {}).items():
            object.__setattr__(value, name, each)


def _path_of(named: Any) -> str:
    """Returns the path by which a class or function can be imported."""
    module, name = getattr(named, "__module__", None) or "numpy", named.__name__
    if isinstance(named, type | FunctionType):
        name = named.__qualname__
    if "<" in name or locate("The policy", f"{module}.{name}") is not named:
        raise TypeError(f"{name} is not defined at the top level of a module")
    return f"{module}.{name}"
