"""Writing files whole or not at all, and the versioned format of those that hold arrays."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from valueq.errors import UsageError

FORMAT_VERSION = 1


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


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON: {error}") from None


def write_arrays(path: Path, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """A safetensors file, whose metadata holds the format version and `header` as JSON."""
    metadata = {"format_version": str(FORMAT_VERSION), "header": json.dumps(header)}
    dense = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    with replacing(path) as partial:
        try:
            save_file(dense, partial, metadata)
        except SafetensorError as error:
            raise OSError(f"could not write {path}: {error}") from error


def read_arrays(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            version = int(metadata["format_version"])
            if version <= FORMAT_VERSION:
                return json.loads(metadata["header"]), {
                    name: file.get_tensor(name) for name in file.offset_keys()
                }
    except (SafetensorError, KeyError, ValueError) as error:
        raise UsageError(f"{path} is damaged, or is not a valueq file ({error}).") from None
    raise UsageError(
        f"{path} has format version {version}, and this valueq reads up to {FORMAT_VERSION}. "
        "Upgrade valueq."
    )
