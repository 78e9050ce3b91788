"""The decorator that compiles a function with Numba, and the time that compiling takes."""

import atexit
import functools
import logging
import os
import shutil
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from filelock import FileLock
from llvmlite import ir
from numba.core import cgutils, event
from numba.extending import intrinsic

Array = np.ndarray[Any, np.dtype[Any]]

_PACKAGE = Path(__file__).parent
# Full fast-math would also assume that nothing is NaN, and so delete the checks for it.
_REORDERING = {"reassoc", "contract", "nsz", "arcp"}
# Inlining leaves one copy of each reordered sum, so that a kernel rounds the same when it is
# freshly compiled as when it comes from the cache.
_OPTIONS: dict[str, Any] = {
    "cache": True,
    "error_model": "numpy",
    "forceinline": True,
    "no_cfunc_wrapper": True,
}


def _cache_folder() -> str:
    """Returns a folder in the first place that can be written to, or else a temporary one.

    Numba misses an edit to a callee in another file, and takes kernels with and without bounds
    checks for the same. So the folder is named by all kernel files and by that setting.
    """
    sources = (path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py")))
    digest = zlib.crc32(b"".join(source for source in sources if b"@kernel" in source))
    config: Any = numba.config
    name = f"kernels-{digest:08x}" + ("-checked" if config.BOUNDSCHECK else "")
    users = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "valueq")
    own, told = _PACKAGE / "__pycache__", os.environ.get("NUMBA_CACHE_DIR")
    for base in (Path(told) if told else own, own, users):
        with suppress(OSError, RuntimeError):  # The latter is a user with no home.
            folder = Path(base, name).expanduser()
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return str(folder)
    passing = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, passing, ignore_errors=True)
    logging.getLogger("valueq").warning(
        "There is nowhere to keep compiled code, so every run compiles. Set NUMBA_CACHE_DIR."
    )
    return passing


_CACHE_FOLDER = _cache_folder()


@functools.cache
def _cache_lock(process: int) -> FileLock:
    """Returns the lock of one process, because a forked child may not use its parent's."""
    return FileLock(Path(_CACHE_FOLDER, "lock"))


def _compile[Function: Callable[..., Any]](
    function: Function, counts_references: bool, **options: Any
) -> Function:
    config: Any = numba.config
    theirs, config.CACHE_DIR = config.CACHE_DIR, _CACHE_FOLDER
    options |= _OPTIONS | {"_nrt": counts_references}
    try:
        return cast(Function, numba.njit(**options)(function))
    finally:
        config.CACHE_DIR = theirs


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compiles on first call and keeps the result on disk. Indexes are checked only
    under NUMBA_BOUNDSCHECK=1."""
    return _compile(function, True)


def kernel_in_place[Function: Callable[..., Any]](function: Function) -> Function:
    """Compiles like `kernel`, for a function that makes no array and is returned none but views.

    It then counts no references, which can take most of the time of a loop over rows.
    """
    return _compile(function, False)


def kernel_vectorized[Function: Callable[..., Any]](function: Function) -> Function:
    """Compiles like `kernel`, but lets sums be reordered so as to use vector instructions.

    These do the heavy work, so they also let a caller's other threads run.
    """
    return _compile(function, True, fastmath=_REORDERING, nogil=True)


def kernel_vectorized_in_place[Function: Callable[..., Any]](function: Function) -> Function:
    """Compiles like `kernel_vectorized` and `kernel_in_place` together."""
    return _compile(function, False, fastmath=_REORDERING, nogil=True)


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """In a kernel: starts to bring array[index] into the cache, and does not wait for it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        for_reading, keep, as_data = map(cgutils.int32_t, (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, for_reading, keep, as_data])

    return numba.void(array, index), generate


def _borrowed(_: Any, array: Any) -> Any:
    """In a kernel: returns an argument as an array whose rows count no references."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        view.meminfo = view.meminfo.type(None)
        return view._getvalue()

    return array(array), generate


prefetch: Any = intrinsic(_prefetch)
borrowed: Any = intrinsic(_borrowed)


def entry_point[Function: Callable[..., Any]](function: Function, *examples: Any) -> Function:
    """Compiles a kernel for arguments typed like `examples`. Calls then skip the type check.

    That saves half a microsecond on a dozen arguments. The caller answers for the types, and for
    each array being contiguous if its example was.
    """
    return cast(Any, function).compile(tuple(map(numba.typeof, examples)))


class CompileTimer(event.Listener):
    """Adds up the time spent compiling kernels or loading them from the cache.

    Meanwhile it keeps other processes from the cache. Numba numbers its files without a lock, so
    two workers could give one name to two kernels; and the second need not compile at all.
    """

    def __init__(self, announce: Callable[[], None]) -> None:
        self.seconds = 0.0
        self._starts: list[float] = []
        self._announce_once = functools.cache(announce)

    def on_start(self, event: event.Event) -> None:
        if event.kind == "numba:compile":
            self._announce_once()
        self._starts.append(time.perf_counter())
        _cache_lock(os.getpid()).acquire()

    def on_end(self, event: event.Event) -> None:
        _cache_lock(os.getpid()).release()
        started = self._starts.pop()
        if not self._starts:
            self.seconds += time.perf_counter() - started


@contextmanager
def watch_compiler(announce: Callable[[], None]) -> Iterator[CompileTimer]:
    """Times the compiler, and calls `announce` once if a kernel is not in the cache."""
    timer = CompileTimer(announce)
    with (
        event.install_listener("numba:compiler_lock", timer),
        event.install_listener("numba:compile", timer),
    ):
        yield timer
