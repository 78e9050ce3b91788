"""The files in a run's folder."""

import functools
import math
import platform
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

import valueq
from valueq import yaml_files
from valueq.errors import UsageError
from valueq.run import migrations
from valueq.run.summary import summary
from valueq.storage import read_json, replacing

CONFIG, RESULT, TRACEBACK, LOCK = "config.yaml", "result.json", "traceback.txt", ".lock"
POLICY, BEST, CHECKPOINT = "policy.safetensors", "best.safetensors", "checkpoint.safetensors"
EXTENSION = "extension"
# In a run on a log: fingerprints of the episodes that it learned from, and a given DataFrame.
EPISODES, DATA = "episodes.safetensors", "data.parquet"
_VERSIONED = ("gymnasium", "hydra-core", "numba", "numpy", "scipy", "tensorboard", "torch")


@dataclass(frozen=True, repr=False)
class Run:
    """A run's folder, and the contents of its result.json."""

    dir: Path
    result: dict[str, Any]

    def __fspath__(self) -> str:
        return str(self.dir)

    def __repr__(self) -> str:
        return "\n".join([*summary(self.result), f"Saved in {self.dir}"])


class _ConfigDumper(yaml.SafeDumper):
    """Quotes text that Hydra would read back as something else, such as "1e5"."""

    def represent_text(self, text: str) -> yaml.Node:
        style = "'" if text[:1] in tuple("+-.0123456789") else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_ConfigDumper.add_representer(str, _ConfigDumper.represent_text)


def config_text(config: dict[str, Any]) -> str:
    return yaml.dump(config, Dumper=_ConfigDumper, sort_keys=False, allow_unicode=True)


@contextmanager
def held(folder: Path) -> Iterator[None]:
    """Keeps other processes from running in the folder. A killed process holds nothing."""
    lock = FileLock(folder / LOCK, blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise UsageError(f"Another process is running in {folder}.") from None
    except OSError as error:
        raise UsageError(f"Cannot write a run to {folder}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


def require_unused(folder: Path, *more: str) -> None:
    if (folder / CONFIG).exists():
        raise UsageError(
            f"{folder} already holds a run, and a run never overwrites another. Choose another "
            f"hydra.run.dir, or go on with: valueq resume {shlex.quote(str(folder))}"
        )
    for name in (RESULT, POLICY, BEST, CHECKPOINT, TRACEBACK, EXTENSION, EPISODES, *more):
        if (folder / name).exists():
            raise UsageError(
                f"{folder} already holds {name}, which a run would overwrite. Move it away, or "
                "choose another folder."
            )


def write_config(folder: Path, config: dict[str, Any]) -> None:
    with replacing(folder / CONFIG) as partial:
        partial.write_text(config_text(config), encoding="utf-8")


def read_config(folder: Path) -> dict[str, Any]:
    path = folder / CONFIG
    if not path.is_file():
        raise UsageError(f"{folder} is not a run's folder: it has no {CONFIG}.")
    config = yaml_files.parse(path.read_bytes(), path)
    if not isinstance(config, dict) or not {"choices", "env", "algo"} <= config.keys():
        raise UsageError(f"{path} is not the config of a valueq run.")
    return migrations.config(config)


def read_result(folder: Path) -> dict[str, Any] | None:
    """Returns the contents of result.json, or None for a run that is going or was killed."""
    if not (folder / RESULT).is_file():
        return None
    result = read_json(folder / RESULT)
    if not isinstance(result, dict) or "status" not in result:
        raise UsageError(f"{folder / RESULT} is not the result of a valueq run.")
    return result


def score_of(result: dict[str, Any]) -> float:
    """Returns a finished run's mean return or, if it had only a log, the estimate of its value."""
    return (result["eval"] or result.get("estimate") or {"mean": math.nan})["mean"]


def finished_result(folder: Path) -> dict[str, Any] | None:
    """Returns the result of a run that has nothing left to do, and otherwise None."""
    result = read_result(folder)
    is_finished = result and result["status"] == "finished"
    return result if is_finished and not (folder / EXTENSION).exists() else None


@functools.cache
def versions() -> dict[str, str]:
    packages = {name: metadata.version(name) for name in _VERSIONED}
    return {"valueq": valueq.__version__, "python": platform.python_version(), **packages}
