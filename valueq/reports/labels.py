"""Naming each group of runs by what sets it apart from the others."""

from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Any

from valueq.config.layers import flatten
from valueq.config.mistakes import SET_BY_A_LOG

Settings = dict[str, Any]
# Given a run's config, returns what follows from its env, algorithm and choices of parts.
Defaults = Callable[[dict[str, Any]], dict[str, Any]]

CONTENTS, OPTIMUM = "env.sha256", "env.optimal_value"
# These change how a run is carried out or watched, and not what it learns.
_INCIDENTAL = ("seed", "threads", "log_every", "checkpoint.every", "eval.every")
# The method, the budget and the task are shown even where an algorithm's file set them.
_ALWAYS = ("algo", "steps", "algo.gamma", "algo.horizon", CONTENTS)
_DIGEST_LENGTH = 8


def settings_of(config: Mapping[str, Any]) -> Settings:
    """Returns the settings that decide a run's result, named as on the command line."""
    named = flatten(config).items()
    settings = {key: value for key, value in named if value is not None and key not in _INCIDENTAL}
    for key in SET_BY_A_LOG if "data.file" in settings else ():
        settings.pop(key, None)
    if "env.id" in settings:
        settings["env"] = settings.pop("env.id") or PurePath(settings.get("data.file", "")).name
    return settings


def label(groups: list[Settings], defaults: list[Settings]) -> list[str]:
    """Returns a label for each group, which sets it apart from the others on its environment.

    It has every difference that the group's defaults, which are empty if unknown, do not explain.
    """
    labels = {}
    names_algo = len({each.get("algo") for each in groups}) > 1
    for env in {each.get("env") for each in groups}:
        members = [index for index, each in enumerate(groups) if each.get("env") == env]
        keys = _keys_to_show([groups[i] for i in members], [defaults[i] for i in members])
        if "algo" not in keys and (names_algo or not keys):
            keys.insert(0, "algo")
        for index in members:
            each = groups[index]
            labels[index] = " ".join(_text(key, each[key]) for key in keys if key in each)
    return [labels[index] or "default" for index in range(len(groups))]


def _keys_to_show(groups: list[Settings], defaults: list[Settings]) -> list[str]:
    def kinds(*keys: str) -> int:
        return len({tuple(each.get(key) for key in keys) for each in groups})

    def was_set(key: str) -> bool:
        is_contested = len({each[key] for each in groups if key in each}) > 1
        return any(
            default.get(key) not in (each.get(key), "auto")
            if default
            else is_contested and key in each
            for each, default in zip(groups, defaults, strict=True)
        )

    differing = sorted(
        (key for key in {key for each in groups for key in each} if kinds(key) > 1),
        key=lambda key: (key != "algo", "." in key or key == "steps", key == OPTIMUM, key),
    )
    # The optimum also follows from settings such as gamma, so it is a last resort.
    shown = [key for key in differing if key in _ALWAYS or (key != OPTIMUM and was_set(key))]
    for key in differing:  # No two groups may share a label.
        if kinds(*shown, key) > kinds(*shown):
            shown.append(key)
    return sorted(shown, key=differing.index)


def _text(key: str, value: Any) -> str:
    return f"{key}={value[:_DIGEST_LENGTH] if key == CONTENTS else value}"
