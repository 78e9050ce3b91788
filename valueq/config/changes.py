"""Overrides on a stored config, for playing a run's policy under other conditions."""

import copy
from collections.abc import Sequence
from typing import Any

from valueq.config import catalog, overrides
from valueq.config.composing import Composer
from valueq.config.inheriting import OF_THE_POLICY
from valueq.errors import UsageError, suggestion

# The rest of `env` and `eval` shapes training or the policy, and so cannot change afterwards.
CHANGEABLE = ("env.kwargs", "env.wrappers", "env.max_episode_steps", "eval.max_steps")


def is_change(line: str) -> bool:
    return line.lstrip("+~").startswith(("env=", "env.", "eval."))


def defaults() -> dict[str, Any]:
    return copy.deepcopy(catalog.content(catalog.PRIMARY))


def applied(stored: dict[str, Any], lines: Sequence[str]) -> dict[str, Any]:
    """Returns the config with these overrides. `env=` brings that environment's settings."""
    config = copy.deepcopy(stored)
    for override in sorted(
        overrides.parse(map(overrides.tidy, lines)), key=lambda each: each.key_or_group != "env"
    ):
        key = override.key_or_group
        if override.is_sweep_override():
            raise UsageError(f"{override.input_line} gives several values. Give one at a time.")
        if key == "env":
            other = Composer().compose([str(override.input_line), "tuned=none"])[1]["env"]
            own = {name: each for name, each in config["env"].items() if name in other}
            if own.get("id") != other["id"] and not config["env"].get("unnamed"):
                own = other | {name: own[name] for name in OF_THE_POLICY if name in own}
            config["env"] = own | {"id": other["id"]}
            continue
        if not any(f"{key}.".startswith(f"{each}.") for each in CHANGEABLE):
            hint = (
                suggestion(key, CHANGEABLE)
                or f" Did you mean +env.kwargs.{key.rpartition('.')[2]}?"
            )
            raise UsageError(f"Only env and {', '.join(CHANGEABLE)} can change here.{hint}")
        *path, last = key.split(".")
        section = config
        for name in path:
            section = section.setdefault(name, {})
            if not isinstance(section, dict):
                raise UsageError(f"Cannot set {key}, because {name} is not a mapping.")
        if override.is_delete():
            section.pop(last, None)
        else:
            section[last] = override.value()
    return config
