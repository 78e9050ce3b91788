"""Hydra's complaints, retold as a cause and a cure."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf

from valueq.config import catalog
from valueq.config.hydra_adapter import Loader
from valueq.config.layers import Key, Layer
from valueq.errors import UsageError, missing_extra, suggestion
from valueq.yaml_files import DEEPEST, MOST_REPEATED_VALUES

_LAUNCHER_EXTRAS = {"ray": "ray", "submitit_slurm": "slurm", "submitit_local": "slurm"}
SET_BY_A_LOG = ("algo.warmup", "algo.train_every", "buffer.capacity")


def check_choices(loader: Loader, parsed: list[Override]) -> None:
    """Refuses options that do not exist, since Hydra passes over a mistyped preset in silence."""
    for override in parsed:
        group = override.key_or_group
        if override.is_sweep_override():
            raise UsageError(
                f"{override.input_line} gives several values. Add -m to sweep over them, "
                "or write a list in brackets, as in net.hidden=[64,64]."
            )
        if group not in ("algo", "tuned", *catalog.PART_GROUPS) or override.is_delete():
            continue
        name = str(override.value())
        if loader.has_file(f"{group}/{name}"):
            continue
        known = sorted({*loader.get_group_options(group), *catalog.options(group)})
        hint = suggestion(name, known) or " See: valueq list"
        raise UsageError(f"There is no {group}={name}.{hint}")


def check_exploring(choices: dict[str, str], typed: set[str]) -> None:
    """Refuses an exploration setting where no action is chosen, and no backup reads the rule."""
    if choices.get("source") == "draws" and choices.get("backup", "greedy") == "greedy":
        for key in sorted(key for key in typed if key.partition(".")[0] == "explore"):
            raise UsageError(f"source=draws takes every action in turn, so remove {key}.")


def check_logged(typed: set[str]) -> None:
    """Refuses the settings that a log leaves no room for."""
    for key in sorted(typed):
        if key.partition(".")[0] in ("explore", "bonus") or key in SET_BY_A_LOG:
            raise UsageError(
                f"A run on a log collects nothing and keeps every row, so remove {key}."
            )


def check_no_log(data: Any, typed: set[str]) -> None:
    if isinstance(data, str) or any(key.startswith("data.") for key in typed):
        raise UsageError("Name the log with data=FILE or, in a YAML file, with data: {file: FILE}.")


def check_files(layers: Sequence[Layer]) -> None:
    """Refuses `buffer: prioritized` outside a defaults list, where it would choose nothing."""
    for layer, group in itertools.product(layers, catalog.GROUPS):
        name = layer.values.get((group,))
        if isinstance(name, str) and "${" not in name:
            raise UsageError(
                f"In {layer.name}, {group}: {name} chooses nothing. "
                f"Write it in the defaults list: - override /{group}: {name}"
            )


def check_interpolations(config: dict[str, Any]) -> None:
    """Refuses interpolations that multiply, as aliases can, before they are resolved."""
    references = dict(_references(config))
    pending = [target for targets in references.values() for target in targets]
    below: dict[Key, list[list[Key]]] = {}
    repeated = 0
    while pending and repeated <= MOST_REPEATED_VALUES:
        target = pending.pop()
        if target not in below:
            below[target] = [
                each for key, each in references.items() if key[: len(target)] == target
            ]
        repeated += len(below[target])
        pending += [further for targets in below[target] for further in targets]
    if pending:
        raise UsageError(
            "The config's interpolations refer to each other in a circle, or repeat more than "
            f"{MOST_REPEATED_VALUES:,} values, which is the limit."
        )


def _references(node: Any, key: Key = ()) -> Iterator[tuple[Key, list[Key]]]:
    """Yields the key of each value, with the keys that its interpolations name."""
    if isinstance(node, dict | list):
        for name, inner in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _references(inner, (*key, str(name)))
        return
    named = re.findall(r"\$\{\s*(?:oc\.select:\s*)?(\.*)([\w.\[\]-]+)\s*[,}]", str(node))
    yield key, [(*key[: -len(dots)], *re.findall(r"[\w-]+", path)) for dots, path in named]


def explain(
    error: Exception, parsed: list[Override], load: Callable[[Sequence[str]], DictConfig]
) -> UsageError:
    """Returns the error to show for one that composing raised."""
    if isinstance(error, RecursionError):
        return UsageError(
            "The config has no end: its files extend each other in a circle, or something in them "
            f"nests more than {DEEPEST} levels deep, which is the limit."
        )
    if type(error) is KeyError:
        return UsageError(f"hydra.job.env_copy names {error}, which is not set here.")
    message = str(error).strip() or str(error.__cause__)
    if "NoneType" in message and any("sweeper.params" in each.key_or_group for each in parsed):
        return UsageError("hydra.sweeper.params is for files, as in seed: 0,1. Or type seed=0,1.")
    for name, extra in _LAUNCHER_EXTRAS.items():
        if f"find 'hydra/launcher/{name}'" in message:
            return missing_extra(f"hydra/launcher={name}", extra)
    for override in parsed:
        if message.startswith(f"Could not override '{override.key_or_group}'"):
            return _unknown_key(override, parsed, load)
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
    except HydraException, UsageError:
        return UsageError(f"There is no key {key}.")
    group, _, leaf = key.partition(".")
    if key.startswith(("env.kwargs.", "hydra.job.env_set.")):
        return UsageError(f"A new key needs a plus: +{override.input_line}")
    if group in catalog.PART_GROUPS:
        for option, keys in catalog.keys_by_option(group).items():
            if leaf in keys and group in config:
                return UsageError(f"{key} is a setting of {group}={option}, which is not chosen.")
    algo = config.hydra.runtime.choices.get("algo")
    known = [name for name in _keys(OmegaConf.to_container(config)) if "hydra." not in name]
    same_ending = [name for name in known if name.split(".")[-1] == key.split(".")[-1]]
    hint = suggestion(key, same_ending, 0) or suggestion(key, [*groups, *known], 0.75)
    cure = hint or f" A new key needs a plus. For the rest, run: valueq train algo={algo} --cfg job"
    return UsageError(f"There is no key {key} with algo={algo}.{cure}")


def _keys(config: Any, prefix: str = "") -> Iterator[str]:
    for key, value in config.items():
        if isinstance(value, Mapping) and value:
            yield from _keys(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}"
