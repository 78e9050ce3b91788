"""Compiling a user's functions, and saying in plain words why one does not compile."""

import pickle
import re
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np

from valueq.errors import UsageError

_PLACE = re.compile(r'File "(.+?)", line (\d+)')
_NOT_THE_CAUSE = ("Failed in nopython", "During:", "File ", "\x1b")
_PLAINER = {
    r"of type Parameters\(.*": "of self, which holds only numbers and arrays",
    r".*(?:readonly array|Cannot modify readonly).*": (
        "Parameters cannot change, since all copies share them; keep such numbers in the state"
    ),
}
_GLOBAL_GENERATOR = re.compile(r"numba_get_(np|py)_random_state")
_KNOWN_TO_NUMBA = ("numpy", "math", "cmath", "random", "operator", "numba")
# Numba's options for a user's code. Nothing calls it from C, so that wrapper is not compiled.
CHECKED: dict[str, Any] = {"boundscheck": True, "no_cfunc_wrapper": True}


class Twins:
    """Makes compiled twins of functions, and of those that they call. All check their indexes.

    Numba freezes whatever a function reads from outside, so `frozen` lists that code and those
    values. Twins can be used again for as long as it stays the same.
    """

    def __init__(self) -> None:
        self.frozen: list[CodeType | bytes] = []
        self._made: dict[FunctionType, Any] = {}

    def of(self, function: FunctionType) -> Any:
        if function not in self._made:
            code, names = function.__code__, dict(function.__globals__)
            given = function.__closure__ or ()
            cells = tuple(CellType() for _ in given)
            twin = FunctionType(code, names, function.__name__, function.__defaults__, cells)
            self._made[function] = numba.njit(twin, forceinline=True, **CHECKED)
            self.frozen += [code, pickle.dumps(_without_classes(function.__defaults__))]
            read = _names_in(code)
            names.update({name: self._value(names[name], read) for name in read if name in names})
            for cell, original in zip(cells, given, strict=True):
                cell.cell_contents = self._value(original.cell_contents, read)
        return self._made[function]

    def _value(self, value: Any, read: list[str]) -> Any:
        value = value.py_func if numba.extending.is_jitted(value) else value
        if isinstance(value, FunctionType) and _is_own(value.__module__):
            return self.of(value)
        if isinstance(value, ModuleType) and _is_own(value.__name__):
            module = ModuleType(value.__name__)
            for name in filter(vars(value).__contains__, read):
                deeper = [each for each in read if each != name]
                setattr(module, name, self._value(getattr(value, name), deeper))
            return module
        if isinstance(value, int | float | str | tuple | np.ndarray | np.generic | np.ufunc):
            self.frozen.append(pickle.dumps(_without_classes(value)))
        return value


def _is_own(module: str | None) -> bool:
    return (module or "").partition(".")[0] not in _KNOWN_TO_NUMBA


def _names_in(code: CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return [*code.co_names, *(name for each in inner for name in _names_in(each))]


def _without_classes(value: Any) -> Any:
    """A named tuple or an enum from a notebook may not pickle, and its contents do."""
    if isinstance(value, tuple):
        return [*map(_without_classes, value)]
    return value if isinstance(value, np.ndarray) else repr(value)


def compile_for(function: Callable[..., Any], *examples: Any) -> None:
    """Raises UsageError, with the file and line, unless a jitted function takes such arguments."""
    compiled: Any = function
    code, types = compiled.py_func.__code__, tuple(map(numba.typeof, examples))
    try:
        compiled.compile(types)
    except Exception as error:  # Numba raises several kinds that share no base of their own.
        text = re.sub(r"\x1b\[\d+m", "", str(error))
        places = (each for each in _PLACE.findall(text) if "site-packages" not in each[0])
        file, line = next(places, (code.co_filename, code.co_firstlineno))
        lines = [each for each in text.splitlines() if each and not each.startswith(_NOT_THE_CAUSE)]
        cause = next((each for each in lines if "setitem(readonly" in each), "".join(lines[:1]))
        for pattern, plainer in _PLAINER.items():
            cause = re.sub(pattern, plainer, cause)
        raise UsageError(
            f"{file}, line {line}: Numba cannot compile {code.co_name}. "
            f"{cause[:200].rstrip('.:')}. Keep to numbers, arrays, math, NumPy and rng, or set "
            "env.vector=sync to run it uncompiled."
        ) from None
    if _GLOBAL_GENERATOR.search(compiled.inspect_llvm(types)):
        raise UsageError(
            f"{code.co_filename}, line {code.co_firstlineno}: {code.co_name} draws from np.random "
            "or random, which no seed reaches once it is compiled. Draw from rng."
        )
