"""Writing settings as a preset."""

import shlex
from pathlib import Path
from typing import Any

from valueq.config import catalog, overrides
from valueq.config.composing import Composer
from valueq.run.folder import config_text
from valueq.storage import replacing

NAME = "best"
FILE = Path("conf", "tuned", f"{NAME}.yaml")
_CHOOSING = (*catalog.GROUPS, "env.id", "env._target_", "data", "data.file")


def write(
    composer: Composer, lines: list[str], folder: Path, comments: list[str]
) -> tuple[Path, str]:
    """Returns the file, and a command that uses it to train as `lines` would.

    It holds all that differs from the defaults, so it does not depend on the preset it began from.
    """
    choosing = [
        str(each.input_line)
        for each in overrides.parse(lines)
        if each.key_or_group != "tuned"
        and (each.is_delete() or each.is_hydra_override() or each.key_or_group in _CHOOSING)
    ]
    wanted, plain = (composer.compose(each)[1] for each in (lines, [*choosing, "tuned=none"]))
    del wanted["choices"]
    path = folder / FILE
    path.parent.mkdir(parents=True, exist_ok=True)
    header = "".join(f"# {line}\n" for line in ("@package _global_", *comments))
    with replacing(path) as partial:
        partial.write_text(header + config_text(_changes(wanted, plain)), encoding="utf-8")
    places = [word for each in (folder / "conf", *composer.config_dirs) for word in ("-cd", each)]
    return path, shlex.join(["valueq", "train", *map(str, places), *choosing, f"tuned={NAME}"])


def _changes(wanted: dict[str, Any], plain: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _changes(value, plain[key]) if isinstance(plain.get(key), dict) else value
        for key, value in wanted.items()
        if key not in plain or value != plain[key]
    }
