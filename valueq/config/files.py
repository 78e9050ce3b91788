"""Finding and reading one config file, in the forms that people write them in."""

import re
from os.path import isfile
from pathlib import Path
from typing import Any

from yaml.reader import Reader

from valueq import yaml_files
from valueq.config import catalog
from valueq.errors import UsageError

SUFFIXES = (".yaml", ".yml", ".YAML", ".YML")
# A name with this ending reaches a built-in file even where a user's file has taken its place.
BUILT_IN = ".built-in"
_GLOBAL = "_global_"


def find(folder: Path, name: str) -> Path | None:
    """Returns the file in `folder` for a name such as `algo/ddqn`, if there is one."""
    if folder == catalog.FOLDER:
        name = name.removesuffix(BUILT_IN)
    names = [name] if name.endswith(SUFFIXES) else [name + suffix for suffix in SUFFIXES]
    places = (folder / each.lstrip("/") for each in names)
    paths = [path for path in places if isfile(path)]  # noqa: PTH113  Path raises on a long name.
    for other in paths[1:]:
        if not other.samefile(paths[0]):  # Some file systems ignore case.
            raise UsageError(f"Both {paths[0]} and {other.name} exist. Keep one of them.")
    return paths[0] if paths else None


def read(folder: Path, path: Path) -> tuple[dict[str, Any], str | None]:
    """Returns a file's data, and the package to put it in; None leaves the choice to Hydra."""
    raw = path.read_bytes()
    data = yaml_files.parse(raw, path)
    if not isinstance(data := {} if data is None else data, dict):
        raise UsageError(f"{path} must hold lines of the form key: value.")
    name = path.relative_to(folder).with_suffix("").as_posix()
    if folder != catalog.FOLDER and isinstance(defaults := data.get("defaults", []), list):
        defaults = _on_built_in_primary(defaults) if name == catalog.PRIMARY else defaults
        # A file that lists its own name extends the built-in file whose place it takes.
        itself = (path.stem, path.name, f"/{name}")
        original = path.stem + BUILT_IN if name.count("/") < 2 else f"/{name}{BUILT_IN}@{_GLOBAL}"
        data["defaults"] = [original if each in itself else each for each in defaults]
    # Hydra's own reader misses this line after a byte-order mark, another comment or ---.
    text = Reader(raw).prefix(len(raw))
    if header := re.search(r"^\ufeff?\s*#+\s*@package\s+([^\s\0]+)", text, re.MULTILINE):
        return data, header[1]
    return _placed(data, name)


def _on_built_in_primary(defaults: list[Any]) -> list[Any]:
    """Makes a user's train.yaml extend the built-in one, unless it is a whole copy of it."""
    entries = [each for each in defaults if isinstance(each, dict)]
    if catalog.PRIMARY in defaults or any("source" in each for each in entries):
        return defaults
    overrides, rest = [], []
    for each in defaults:
        key = str(next(iter(each), "")) if isinstance(each, dict) else ""
        group = key.rpartition(" ")[2].lstrip("/")
        if key.startswith("override ") or group in catalog.GROUPS:
            overrides.append({f"override {group}": each[key]})
        else:
            rest.append(each)
    return [*([] if "_self_" in rest else ["_self_"]), catalog.PRIMARY, *rest, *overrides]


def _placed(data: dict[str, Any], name: str) -> tuple[dict[str, Any], str | None]:
    """Decides from its keys where a file with no `# @package` line belongs.

    In an algorithm or an environment, keys such as `steps` are the run's, and the rest its own.
    """
    group, _, option = name.partition("/")
    if not option or group == "hydra":
        return data, None
    of_run = {key: data[key] for key in data if key in catalog.top_level_keys()}
    own = {key: data[key] for key in data if key not in of_run and key != "defaults"}
    defaults = {"defaults": data["defaults"]} if "defaults" in data else {}
    chooses = "override /" in str(defaults)
    if group == "tuned" or (of_run and not own):
        return data, _GLOBAL
    if group == "algo" or (group == "env" and (of_run or chooses)):
        section = of_run.get(group) or {}
        nested = {group: own | section} if own and isinstance(section, dict) else own
        return defaults | of_run | nested, _GLOBAL
    # Naming the package keeps the keys in place when a global file extends this one.
    return data, group if group in catalog.GROUPS and "/" not in option else None
