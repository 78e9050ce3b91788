"""The files in a run's folder."""

import platform
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml

import valueq
from valueq.errors import UsageError

CONFIG, RESULT, TRACEBACK = "config.yaml", "result.json", "traceback.txt"
_VERSIONED = ("gymnasium", "hydra-core", "numba", "numpy", "scipy", "tensorboard", "torch")


@dataclass(frozen=True)
class Run:
    """A run's folder, and the contents of its result.json."""

    dir: Path
    result: dict[str, Any]


class _ConfigDumper(yaml.SafeDumper):
    """Quotes text that Hydra would read back as something else, such as "1e5"."""

    def represent_text(self, text: str) -> yaml.Node:
        style = "'" if text[:1] in tuple("+-.0123456789") else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_ConfigDumper.add_representer(str, _ConfigDumper.represent_text)


def config_text(config: dict[str, Any]) -> str:
    return yaml.dump(config, Dumper=_ConfigDumper, sort_keys=False, allow_unicode=True)


def claim(folder: Path, config: dict[str, Any]) -> None:
    """Makes the folder this run's own. Of two runs that race for it, one is refused."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / CONFIG).open("x", encoding="utf-8") as file:
            file.write(config_text(config))
    except OSError as error:
        if (folder / CONFIG).exists() and isinstance(error, FileExistsError):
            raise UsageError(
                f"{folder} already holds a run, and a run never overwrites another. "
                "Choose another hydra.run.dir."
            ) from None
        raise UsageError(f"Cannot write a run to {folder}: {error.strerror}.") from None


def versions() -> dict[str, str]:
    packages = {name: metadata.version(name) for name in _VERSIONED}
    return {"valueq": valueq.__version__, "python": platform.python_version(), **packages}
