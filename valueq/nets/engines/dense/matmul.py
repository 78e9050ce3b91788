"""Matrix products through SciPy's BLAS, cut to the size at which it is fastest."""

import functools
from typing import Any

import numpy as np
from llvmlite import binding
from numba import types
from numba.extending import get_cython_function_address
from threadpoolctl import threadpool_info

from valueq.compiled import Array, kernel_vectorized, kernel_vectorized_in_place

# np.dot can neither add to its result nor take a block of columns. A named symbol, unlike a
# ctypes pointer, lets Numba cache the kernels that call it.
binding.add_symbol("valueq_sgemm", get_cython_function_address("scipy.linalg.cython_blas", "sgemm"))
_sgemm: Any = types.ExternalFunction("valueq_sgemm", types.void(*[types.intp] * 13))

# On AVX-512, OpenBLAS multiplies without first repacking the operands if m * n * k is at most a
# million. Tiles of that size run up to 1.6 times as fast as one call for the whole product.
_UNPACKED_VOLUME = 1_000_000
_UNPACKED_ARCHITECTURES = {"SkylakeX", "Cooperlake", "SapphireRapids"}
_TILE_COLUMNS, _TILE_ROW_MULTIPLE = 64, 6
UNTILED = 0

# Not plain ints, for each of which Numba would compile a copy.
A_B, A_B_PLUS_C, AT_B, A_BT = np.arange(4)
_PLAIN, _TRANSPOSED = ord("N"), ord("T")
# Where each of sgemm's scalar arguments is kept, under its name in BLAS. Each takes 4 bytes.
_TRANSA, _TRANSB, _M, _N, _K, _LDC, _LDB, _ALPHA, _BETA, _LDA = range(10)


@functools.cache
def tile_volume() -> int:
    """Returns the largest m * n * k to hand to BLAS at once, or UNTILED."""
    architectures = {library.get("architecture") for library in threadpool_info()}
    return _UNPACKED_VOLUME if architectures & _UNPACKED_ARCHITECTURES else UNTILED


@kernel_vectorized
def matmul(form: np.integer, a: Array, b: Array, c: Array, volume: int) -> None:
    """Writes a product, in one of the forms above, to c. All are C-contiguous and float32."""
    transpose_a, transpose_b, add = form == AT_B, form == A_BT, form == A_B_PLUS_C
    rows, columns = c.shape
    inner = b.shape[1] if transpose_b else len(b)
    tile_rows, tile_columns = rows, columns
    fitting = volume // (inner * min(columns, _TILE_COLUMNS))
    if rows * columns * inner > volume and fitting >= _TILE_ROW_MULTIPLE:
        tile_rows, tile_columns = fitting - fitting % _TILE_ROW_MULTIPLE, _TILE_COLUMNS

    # Fortran takes each number by address, and sees each matrix as its transpose.
    numbers = np.empty(10, np.int32)
    numbers[_TRANSA] = _TRANSPOSED if transpose_b else _PLAIN
    numbers[_TRANSB] = _TRANSPOSED if transpose_a else _PLAIN
    numbers[_K], numbers[_LDA], numbers[_LDB] = inner, b.shape[1], a.shape[1]
    numbers[_LDC], factors = columns, numbers.view(np.float32)
    factors[_ALPHA], factors[_BETA] = 1.0, 1.0 if add else 0.0
    at = np.intp(numbers.ctypes.data)
    for column in range(0, columns, tile_columns):
        for row in range(0, rows, tile_rows):
            numbers[_M] = min(tile_columns, columns - column)
            numbers[_N] = min(tile_rows, rows - row)
            a_tile = np.intp(a.ctypes.data) + 4 * (row if transpose_a else row * inner)
            b_tile = np.intp(b.ctypes.data) + 4 * (column * inner if transpose_b else column)
            c_tile = np.intp(c.ctypes.data) + 4 * (row * columns + column)
            _sgemm(at + 4 * _TRANSA, at + 4 * _TRANSB, at + 4 * _M, at + 4 * _N, at + 4 * _K,
                   at + 4 * _ALPHA, b_tile, at + 4 * _LDA, a_tile, at + 4 * _LDB,
                   at + 4 * _BETA, c_tile, at + 4 * _LDC)  # fmt: skip
    # Numba frees an array after its last use by name, which must come after the calls.
    numbers[_LDA] = 0


@kernel_vectorized
def matrix(flat: Array, rows: int, columns: int) -> Array:
    return flat[: rows * columns].reshape(rows, columns)


@kernel_vectorized_in_place
def transpose(source: Array, destination: Array) -> None:
    """Transposes eight rows at a time, so that each pass writes whole runs of `destination`."""
    rows, columns = source.shape
    whole = rows - rows % 8
    for first in range(0, whole, 8):
        for column in range(columns):
            for row in range(8):
                destination[column, np.uint64(first + row)] = source[np.uint64(first + row), column]
    for row in range(whole, rows):
        for column in range(columns):
            destination[column, row] = source[row, column]
