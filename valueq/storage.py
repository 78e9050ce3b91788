"""Writing files whole or not at all, and the versioned format of those that hold arrays."""

import csv
import json
import math
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from valueq.errors import UsageError

FORMAT_VERSION = 2


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write, which then takes the place of `path` in one step."""
    # In a folder, which the next write clears of whatever a killed writer left there.
    staging = path.with_name(f"{path.name}.partial")
    staging.mkdir(exist_ok=True)
    partial = staging / path.name
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.chmod(staging.stat().st_mode & 0o666)  # safetensors ignores the umask.
        partial.replace(path)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def write_json(path: Path, data: Any) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(data, indent=2) + "\n", encoding="utf-8")


def write_csv(path: Path, rows: list[dict[str, Any]]) -> None:
    """Writes NaN as an empty cell, and ' before text that a spreadsheet would run as a formula."""

    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
        return "" if math.isnan(value) else value

    names = list(dict.fromkeys(name for row in rows for name in row))
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        lines = ([row.get(name, "") for name in names] for row in rows)
        csv.writer(file).writerows(map(cell, line) for line in (names, *lines))


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON: {error}") from None


def write_arrays(path: Path, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Writes a safetensors file, whose metadata has the version, `header` and a checksum."""
    dense = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    text = json.dumps(header)
    metadata = {"format_version": str(FORMAT_VERSION), "header": text, "crc32": _crc(text, dense)}
    with replacing(path) as partial:
        try:
            save_file(dense, partial, metadata)
        except SafetensorError as error:
            raise OSError(f"could not write {path}: {error}") from error


def read_arrays(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Returns a file's header and copies of its arrays."""
    _, header, arrays = open_arrays(path)
    return header, {name: array.copy() for name, array in arrays.items()}


def open_arrays(path: Path) -> tuple[int, dict[str, Any], dict[str, np.ndarray]]:
    """Returns a file's version, its header, and views of its arrays, which take no memory."""
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if (version := int(metadata["format_version"])) <= FORMAT_VERSION:
                arrays = _mapped(path, file)
                if version > 1 and metadata["crc32"] != _crc(metadata["header"], arrays):
                    raise ValueError("its checksum is wrong")
                return version, json.loads(metadata["header"]), arrays
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"{path} is damaged, or is not a valueq file ({error}).") from None
    raise UsageError(
        f"{path} has format version {version}, and this valueq reads up to {FORMAT_VERSION}. "
        "Upgrade valueq."
    )


def _mapped(path: Path, file: Any) -> dict[str, np.ndarray]:
    """Returns memory-mapped arrays. safetensors has checked that they lie end to end."""
    rest, arrays = np.asarray(np.memmap(path, mode="c")), {}
    for name in reversed(file.offset_keys()):
        stored = file.get_slice(name)
        code, shape = stored.get_dtype(), stored.get_shape()
        dtype = np.dtype(bool if code == "BOOL" else f"<{code[0].lower()}{int(code[1:]) // 8}")
        start = len(rest) - math.prod(shape) * dtype.itemsize
        rest, arrays[name] = rest[:start], rest[start:].view(dtype).reshape(shape)
    return arrays


def _crc(text: str, arrays: dict[str, np.ndarray]) -> str:
    crc = zlib.crc32(text.encode())
    for name in sorted(arrays):
        crc = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, crc)
    return f"{crc:08x}"
