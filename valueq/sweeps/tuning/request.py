"""What a search was asked to do: its budget, its fixed settings and its ranges."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from valueq.cli.arguments import settings
from valueq.config import catalog, overrides
from valueq.config.composing import Composer
from valueq.errors import UsageError
from valueq.runs.folder import flatten
from valueq.settings import Seed, Size, checked

BUDGET = {"trials": 30, "seeds": 3, "confirm": 10}


@dataclass
class Request:
    """`fixed` and `ranges` are overrides. Trials use the seeds from `first_seed` on, and the
    confirmation those that follow."""

    config_dirs: list[str]
    fixed: list[str]
    ranges: list[str]
    trials: int
    seeds: int
    confirm: int
    first_seed: int


def read(lines: list[str], config_dirs: list[str]) -> tuple[Request, Path]:
    """The request, and the folder to carry it out in."""
    own = [line for line in lines if line.partition("=")[0] in BUDGET]
    budget = BUDGET | settings(own, *BUDGET)
    budget = {key: checked(key, count, Size) for key, count in budget.items()}
    composer = Composer(config_dirs)
    parsed = overrides.parse(
        [overrides.tidy(line) for line in lines if line not in own], composer.loader
    )
    fixed: list[str] = []
    ranges: list[str] = []
    for override in parsed:
        key, line = override.key_or_group, str(override.input_line)
        if override.is_sweep_override() and (key in (*catalog.GROUPS, "seed") or "hydra" in key):
            raise UsageError(
                f"A preset holds settings, so tune cannot search over {key}. "
                f"Give it one value, or compare them with: valueq train -m {line}"
            )
        (ranges if override.is_sweep_override() else fixed).append(line)
    composed, config = composer.compose(fixed)
    composer.require_own_launcher(composed)
    mode = "run" if composed.hydra.run.dir else "sweep"
    folder = composer.folder(composed, mode, f"tune_{composer.name_of(config)}")
    ranges = ranges or _default_ranges(config, {each.key_or_group for each in parsed})
    if not ranges:
        raise UsageError(
            f"algo={config['choices']['algo']} has nothing left to search by default. "
            "Give a range, as in 'algo.gamma=interval(0.9,0.999)'."
        )
    fixed = [line for line in fixed if not line.lstrip("+").startswith(("hydra", "seed="))]
    first_seed = checked("seed", config["seed"], Seed)
    return Request(composer.config_dirs, fixed, ranges, **budget, first_seed=first_seed), folder


def _default_ranges(config: dict[str, Any], typed: set[str]) -> list[str]:
    blocks = yaml.safe_load((catalog.FOLDER / "search.yaml").read_bytes())
    searchable = {key for key, value in flatten(config) if value != str(None)} - typed
    return [
        f"{key}={values}"
        for group, choice in config["choices"].items()
        for key, values in blocks.get(f"{group}={choice}", {}).items()
        if key in searchable
    ]
