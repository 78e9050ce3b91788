"""The groups and options that ship with valueq, read from their YAML files."""

import functools
from importlib import resources
from pathlib import Path
from typing import Any

from valueq import yaml_files

FOLDER = Path(str(resources.files("valueq.configs")))
PRIMARY = "train"
# The groups whose options are parts, in the order in which they are listed.
PART_GROUPS = (
    "backup",
    "buffer",
    "target",
    "explore",
    "bonus",
    "features",
    "net",
    "loss",
    "source",
)
GROUPS = ("algo", "env", "tuned", *PART_GROUPS)


@functools.cache
def content(name: str) -> dict[str, Any]:
    """Returns the data in a built-in file, such as `train` or `target/hard`."""
    return yaml_files.parse((FOLDER / f"{name}.yaml").read_bytes(), name) or {}


def options(group: str) -> dict[str, Path]:
    """Returns the file of each of a group's options, by the option's name."""
    paths = sorted((FOLDER / group).rglob("*.yaml"))
    return {path.relative_to(FOLDER / group).with_suffix("").as_posix(): path for path in paths}


def summary(path: Path) -> str:
    """Returns the first comment in an option's file."""
    lines = path.read_text(encoding="utf-8").splitlines()
    return next(line[2:] for line in lines if line.startswith("# ") and "@package" not in line)


@functools.cache
def keys_by_option(group: str) -> dict[str, set[str]]:
    """Returns the settings of each of a group's options."""
    files = {name: content(f"{group}/{name}") for name in options(group)}
    return {name: set(data.get(group) or data) for name, data in files.items()}


def top_level_keys() -> set[str]:
    """Returns the keys that a built-in run can have at the top of its config."""
    return {*content(PRIMARY), *GROUPS, "model", "hydra"} - {"defaults"}
