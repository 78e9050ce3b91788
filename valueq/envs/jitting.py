"""Compiling a user's functions, and saying in plain words why one does not compile."""

import re
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba

from valueq.errors import UsageError

_PLACE = re.compile(r'File "(.+?)", line (\d+)')
_NOT_THE_CAUSE = ("Failed in nopython", "During:", "File ", "\x1b")
# Numba's options for a user's code. Nothing calls it from C, so that wrapper is not compiled.
CHECKED: dict[str, Any] = {"boundscheck": True, "no_cfunc_wrapper": True}


def jitted(function: Any, done: dict[Any, Any] | None = None) -> Any:
    """Returns a compiled twin that checks its indexes, as do the plain functions that it calls."""
    done = {} if done is None else done
    if function not in done:
        names = dict(function.__globals__)
        twin = FunctionType(
            function.__code__, names, function.__name__, function.__defaults__, function.__closure__
        )
        done[function] = numba.njit(twin, forceinline=True, **CHECKED)
        for name in function.__code__.co_names:
            called = names.get(name)
            is_own = getattr(called, "__module__", "").partition(".")[0] not in ("numpy", "random")
            if isinstance(called, FunctionType) and is_own:
                names[name] = jitted(called, done)
    return done[function]


def compile_for(function: Callable[..., Any], *examples: Any) -> None:
    """Raises UsageError, with the file and line, unless a jitted function takes such arguments."""
    compiled: Any = function
    try:
        compiled.compile(tuple(map(numba.typeof, examples)))
    except Exception as error:  # Numba raises several kinds that share no base of their own.
        code, text = compiled.py_func.__code__, re.sub(r"\x1b\[\d+m", "", str(error))
        places = (each for each in _PLACE.findall(text) if "site-packages" not in each[0])
        file, line = next(places, (code.co_filename, code.co_firstlineno))
        causes = (
            each for each in text.splitlines() if each and not each.startswith(_NOT_THE_CAUSE)
        )
        cause = re.sub(
            r"of type Parameters\(.*",
            "of self, which holds only numbers and arrays",
            next(causes, ""),
        )
        raise UsageError(
            f"{file}, line {line}: Numba cannot compile {code.co_name}. "
            f"{cause[:200].rstrip('.:')}. Keep to numbers, arrays, math, NumPy and rng, or set "
            "env.vector=sync to run it uncompiled."
        ) from None
