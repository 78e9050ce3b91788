"""Hydra's complaints, retold as a cause and a cure."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf

from valueq.config import catalog
from valueq.errors import UsageError, missing_extra, suggestion

_LAUNCHER_EXTRAS = {"ray": "ray", "submitit_slurm": "slurm", "submitit_local": "slurm"}


def check_choices(loader: ConfigLoaderImpl, parsed: list[Override]) -> None:
    """Before composing, because Hydra passes over a mistyped preset in silence."""
    draws = any(override.input_line == "source=draws" for override in parsed)
    for override in parsed:
        group = override.key_or_group
        if draws and group.partition(".")[0] == "explore":
            raise UsageError(f"source=draws takes every action in turn, so remove {group}.")
        if override.is_sweep_override():
            raise UsageError(
                f"{override.input_line} gives several values. Add -m to sweep over them, "
                "or write a list in brackets, as in net.hidden=[64,64]."
            )
        if group == "hydra.mode" or (group == "hydra.job.chdir" and override.value()):
            raise UsageError(f"valueq does not use {group}. Remove it; for a sweep, add -m.")
        if group not in ("algo", "tuned", *catalog.PART_GROUPS) or override.is_delete():
            continue
        name = str(override.value())
        if loader.repository.config_exists(f"{group}/{name}"):
            continue
        known = sorted({*loader.get_group_options(group), *catalog.options(group)})
        hint = suggestion(name, known) or " See: valueq list"
        raise UsageError(f"There is no {group}={name}.{hint}")


def explain(
    error: Exception, parsed: list[Override], load: Callable[[Sequence[str]], DictConfig]
) -> UsageError:
    message = str(error).strip() or str(error.__cause__)
    for override in parsed:
        if message.startswith(f"Could not override '{override.key_or_group}'"):
            return _unknown_key(override, parsed, load)
        name = str(override.value())
        if name in _LAUNCHER_EXTRAS and f"find 'hydra/launcher/{name}'" in message:
            return missing_extra(f"hydra/launcher={name}", _LAUNCHER_EXTRAS[name])
    if error.__cause__ and str(error.__cause__) not in message:
        message += f": {error.__cause__}"
    return UsageError(message.split("\n\nConfig search path")[0].split("\n    full_key")[0])


def _unknown_key(
    override: Override, parsed: list[Override], load: Callable[[Sequence[str]], DictConfig]
) -> UsageError:
    key = override.key_or_group
    groups = catalog.GROUPS
    try:
        config = load([str(other.input_line) for other in parsed if other.key_or_group in groups])
    except HydraException:
        return UsageError(f"There is no key {key}.")
    group, _, leaf = key.partition(".")
    if key.startswith("env.kwargs."):
        return UsageError(f"A new key needs a plus: +{override.input_line}")
    if group in catalog.PART_GROUPS:
        for option, keys in catalog.keys_by_option(group).items():
            if leaf in keys and group in config:
                return UsageError(f"{key} is a setting of {group}={option}, which is not chosen.")
    algo = config.hydra.runtime.choices.get("algo")
    known = [name for name in _keys(OmegaConf.to_container(config)) if "hydra." not in name]
    same_ending = [name for name in known if name.split(".")[-1] == key.split(".")[-1]]
    hint = suggestion(key, same_ending, 0) or suggestion(key, [*groups, *known], 0.75)
    cure = hint or f" For the keys, run: valueq train algo={algo} --cfg job"
    return UsageError(f"There is no key {key} with algo={algo}.{cure}")


def _keys(config: Any, prefix: str = "") -> Iterator[str]:
    for key, value in config.items():
        if isinstance(value, Mapping) and value:
            yield from _keys(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}"
