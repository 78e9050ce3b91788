"""The groups and options that ship with valueq, read from their YAML files."""

import functools
from importlib import resources
from pathlib import Path

import yaml

FOLDER = Path(str(resources.files("valueq.configs")))
# The groups whose options are parts, in the order in which they are listed.
PART_GROUPS = ("buffer", "target", "explore", "bonus", "features", "net", "loss", "source")
GROUPS = ("algo", "env", "tuned", *PART_GROUPS)
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def options(group: str) -> dict[str, Path]:
    paths = sorted((FOLDER / group).rglob("*.yaml"))
    return {path.relative_to(FOLDER / group).with_suffix("").as_posix(): path for path in paths}


def summary(path: Path) -> str:
    """An option's first comment."""
    lines = path.read_text(encoding="utf-8").splitlines()
    return next(line[2:] for line in lines if line.startswith("# ") and "@package" not in line)


@functools.cache
def keys_by_option(group: str) -> dict[str, set[str]]:
    files = {
        name: yaml.load(path.read_bytes(), _LOADER) or {} for name, path in options(group).items()
    }
    return {name: set(content.get(group) or content) for name, content in files.items()}
