"""What a search was asked to do: its budget, its fixed settings and its ranges."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from valueq import yaml_files
from valueq.config import catalog, files, overrides
from valueq.config.composing import Composer, name_of
from valueq.config.hydra_settings import Mode
from valueq.config.layers import flatten
from valueq.errors import UsageError
from valueq.settings import Seed, Size, checked
from valueq.storage import read_json
from valueq.sweeps.tuning import REQUEST

BUDGET = {"trials": 30, "seeds": 3, "confirm": 10}
_NOT_FOR_TRIALS = ("hydra.run.", "hydra.sweep.", "seed=")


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


def read(lines: list[str], config_dirs: list[str], **budget: Any) -> tuple[Request, Path]:
    """Returns the request, and the folder to carry it out in."""
    budget = {key: checked(key, count, Size) for key, count in (BUDGET | budget).items()}
    composer = Composer(config_dirs)
    parsed = overrides.parse(map(overrides.tidy, lines), composer.loader)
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
    hydra, config = composer.compose(fixed)
    hydra.require_no_sweep()
    # A search is one folder, so either of Hydra's two names for it will do.
    is_run = "run.dir" in hydra.typed or not hydra.names("sweep.dir")
    mode: Mode = "run" if is_run else "sweep"
    hydra.require_mode(mode)
    if "sweep.subdir" in hydra.typed:
        raise UsageError("A search names its runs itself, so remove hydra.sweep.subdir.")
    folder = hydra.folder(mode, f"tune_{name_of(config)}")
    ranges = ranges or _default_ranges(composer, config, {each.key_or_group for each in parsed})
    if not ranges:
        raise UsageError(
            f"algo={config['choices']['algo']} has nothing left to search by default. "
            "Give a range, as in 'algo.gamma=interval(0.9,0.999)'."
        )
    fixed = [line for line in fixed if not line.lstrip("+").startswith(_NOT_FOR_TRIALS)]
    first_seed = checked("seed", config["seed"], Seed)
    return Request(composer.config_dirs, fixed, ranges, **budget, first_seed=first_seed), folder


def stored_in(folder: Path, trials: object) -> Request:
    """Returns the request of a search that has begun, with another number of trials if given."""
    try:
        asked = Request(**read_json(folder / REQUEST))
    except TypeError:
        raise UsageError(f"{folder / REQUEST} is not the request of a valueq search.") from None
    return asked if trials is None else replace(asked, trials=checked("trials", trials, Size))


def _default_ranges(composer: Composer, config: dict[str, Any], typed: set[str]) -> list[str]:
    """Returns the ranges in search.yaml, the user's or the built-in one, that apply to the run."""
    folders = [*map(Path, composer.config_dirs), catalog.FOLDER]
    path = next(filter(None, (files.find(folder, "search") for folder in folders)))
    blocks = yaml_files.parse(path.read_bytes(), path)
    if not isinstance(blocks, dict) or not all(isinstance(each, dict) for each in blocks.values()):
        raise UsageError(f"{path} must hold headings such as net=standard, with ranges below them.")
    searchable = {key for key, value in flatten(config).items() if value is not None} - typed
    return [
        f"{key}={values}"
        for group, choice in config["choices"].items()
        for key, values in blocks.get(f"{group}={choice}", {}).items()
        if key in searchable
    ]
