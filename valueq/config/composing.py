"""From overrides to a job: a resolved config and the folder to run it in."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from hydra.core.override_parser.types import Override
from hydra.core.utils import setup_globals
from omegaconf import DictConfig, OmegaConf

from valueq.config import catalog, inheriting, mistakes, overrides
from valueq.config.hydra_adapter import Loader
from valueq.config.hydra_settings import HydraSettings, resolving
from valueq.config.layers import Layer, ancestors, unchosen_keys
from valueq.errors import UsageError

_DEFAULT_ENV, _NO_ENV = "CartPole-v1", "none"
_NAMES_AN_ENV = {"id", "_target_"}


@dataclass
class Job:
    """A run's config, its folder, and the environment variables to set for it."""

    config: dict[str, Any]
    folder: Path
    environment: dict[str, str]


class Composer:
    """Holds a loader of its own, so that it also works inside the caller's own Hydra app."""

    def __init__(self, config_dirs: Sequence[str] = (), primary: str = catalog.PRIMARY) -> None:
        _register_resolvers()
        for folder in config_dirs:
            if not Path(folder).is_dir():
                raise UsageError(f"The config folder {folder} does not exist.")
        self.config_dirs = [str(Path(folder).resolve()) for folder in config_dirs]
        self.primary = primary
        self.loader = Loader(self.config_dirs)

    def job(self, lines: Sequence[str]) -> Job:
        """Composes a single run."""
        hydra, config = self.compose(lines)
        hydra.require_no_sweep()
        hydra.require_mode("run")
        return Job(config, hydra.folder("run", name_of(config)), hydra.environment())

    def compose(
        self, lines: Sequence[str], number: int | None = None
    ) -> tuple[HydraSettings, dict[str, Any]]:
        """Returns Hydra's own settings, and the plain resolved config that a run takes.

        `number` is the job's place in its sweep.
        """
        lines = [re.sub(r"^\+*data=", "data.file=", line) for line in lines]
        parsed = overrides.parse(lines, self.loader)
        tree, layers = self._load(lines, parsed)
        typed, old = {override.key_or_group for override in parsed}, {}
        if "choices" not in tree and tree.get("init"):
            old = inheriting.config_of(tree.init)
            first = [
                f"{k}={overrides.quoted(v)}" for k, v in inheriting.choices(old, typed).items()
            ]
            tree, layers = self._load([*first, *lines], [*overrides.parse(first), *parsed])
        hydra = HydraSettings(tree, layers, parsed)
        if number is not None:
            tree.hydra.job.num, tree.hydra.job.id = number, str(number)
        with resolving(tree):
            job = OmegaConf.masked_copy(tree, [str(key) for key in tree if key != "hydra"])
            mistakes.check_interpolations(cast(dict, OmegaConf.to_container(job)))
            config = cast(dict, OmegaConf.to_container(job, resolve=True, throw_on_missing=True))
        if "choices" not in config:  # A run's own config.yaml is complete already.
            config = self._completed(config, dict(tree.hydra.runtime.choices), layers, parsed)
            inheriting.inherit(config, old, typed)
        return hydra, config

    def hydra_settings(self, lines: Sequence[str]) -> HydraSettings:
        """Returns Hydra's own settings, even if the rest of the config does not resolve."""
        lines = [line for line in lines if not line.lstrip("+").startswith("data=")]
        parsed = overrides.parse(lines, self.loader)
        return HydraSettings(*self._load(lines, parsed), parsed)

    def _load(self, lines: Sequence[str], parsed: list[Override]) -> tuple[DictConfig, list[Layer]]:
        """Composes once, and again if the files show that another env file or preset applies."""
        mistakes.check_choices(self.loader, parsed)
        typed = {override.key_or_group: override for override in parsed}
        if "env" in typed and (instead := self._namespace_lines(str(typed["env"].value()))):
            lines = [*instead, *(line for line in lines if not line.startswith("env="))]
        load = functools.partial(self.loader.load, self.primary)
        try:
            tree, layers = load(lines)
            mistakes.check_files(layers)
            if "env" not in typed and (first := self._env_lines(tree, layers, set(typed))):
                tree, layers = load(lines := [*first, *lines])
            if (first := _log_lines(tree, set(typed))) or (
                "tuned" not in typed and (first := self._inherited_preset(tree, layers))
            ):
                tree, layers = load([*first, *lines])
        except UsageError:
            raise
        except Exception as error:  # Hydra, OmegaConf and PyYAML raise many kinds for bad input.
            raise mistakes.explain(error, parsed, lambda some: load(some)[0]) from None
        return tree, layers

    def _namespace_lines(self, env_id: str) -> list[str]:
        """Returns the overrides for an id that is not the name of its env file and preset.

        An id such as ALE/Pong-v5, with no file of its own, takes those of its namespace. An .npz
        file takes none.
        """
        namespace = env_id.rpartition(":")[2].partition("/")[0]
        if env_id.lower().endswith(".npz"):
            namespace = "npz"
        elif self.loader.has_file(f"env/{env_id}") or not self.loader.has_file(f"env/{namespace}"):
            return []
        return [f"env={namespace}", f"env.id={overrides.quoted(env_id)}"]

    def _env_lines(self, tree: DictConfig, layers: list[Layer], typed: set[str]) -> list[str]:
        """Returns the overrides for an environment that was not typed as env=NAME.

        One that is named by env.id or env._target_ must not take the default environment's preset.
        """
        choice = tree.hydra.runtime.choices.get("env")
        is_named = any(f"env.{key}" in typed for key in _NAMES_AN_ENV) or any(
            layer.values.get(("env", key)) not in (None, choice)
            for layer in layers
            if layer.group != "env"
            for key in _NAMES_AN_ENV
        )
        if is_named:
            return ["env=own"] if choice == _DEFAULT_ENV else []
        return self._namespace_lines(choice) if isinstance(choice, str) else []

    def _inherited_preset(self, tree: DictConfig, layers: list[Layer]) -> list[str]:
        """Returns the override that gives a user's algorithm the preset of one that it extends."""
        algo, env, tuned = map(tree.hydra.runtime.choices.get, ("algo", "env", "tuned"))
        if tuned is None or any(layer.group == "tuned" for layer in layers):
            return []
        if tuned != f"{algo}/{env}":
            raise UsageError(f"A defaults list chooses tuned={tuned}, and there is no such preset.")
        presets = (f"{parent}/{env}" for parent in ancestors(layers, algo))
        found = next((name for name in presets if self.loader.has_file(f"tuned/{name}")), None)
        return [f"tuned={overrides.quoted(found)}"] if found else []

    def _completed(
        self,
        config: dict[str, Any],
        choices: dict[str, Any],
        layers: list[Layer],
        parsed: list[Override],
    ) -> dict[str, Any]:
        """Adds the choices and the environment's id, and drops the keys of unchosen options."""
        choices = {key: name for key, name in choices.items() if name and "hydra/" not in key}
        if not any(layer.group == "tuned" for layer in layers):
            choices["tuned"] = "none"
        if isinstance(config.get("env"), dict):
            env = config["env"]
            chosen = choices.get("env", "") if choices.get("env") != _NO_ENV else ""
            env["id"] = str(env.get("id") or env.get("_target_") or chosen)
            if env["id"].lower().endswith(".npz"):  # So that the run resumes from any folder.
                env["id"] = str(Path(env["id"]).expanduser().absolute())
        if "algo" not in choices or "algo" not in config:
            raise UsageError("No algorithm is chosen. See: valueq list")
        typed = {override.key_or_group for override in parsed}
        mistakes.check_exploring(choices, typed)
        if init := config.pop("init", None):
            config["init"] = str(Path(str(init)).expanduser().absolute())
        if isinstance(data := config.get("data"), dict) and data.get("file"):
            mistakes.check_logged(typed)
            if (path := Path(str(data["file"])).expanduser()).exists():
                data["file"] = str(path.absolute())
        else:
            mistakes.check_no_log(config.pop("data", None), typed)
        for group in catalog.PART_GROUPS:
            if isinstance(section := config.get(group), dict):
                unchosen = unchosen_keys(layers, choices["algo"], group, typed)
                config[group] = {key: section[key] for key in section if key not in unchosen}
                if not config[group]:
                    del config[group]
        return {"choices": dict(sorted(choices.items())), **config}


def _log_lines(tree: DictConfig, typed: set[str]) -> list[str]:
    """Returns the overrides for a run on a log, in place of the defaults for an environment."""
    if "choices" in tree or not OmegaConf.select(tree, "data.file"):
        return []
    chosen = tree.hydra.runtime.choices
    entries = (each for each in catalog.content(catalog.PRIMARY)["defaults"] if each != "_self_")
    usual = {group.split()[-1]: name for each in entries for group, name in each.items()}
    usual["tuned"] = f"{chosen.get('algo')}/{chosen.get('env')}"
    return [
        f"{group}={name}"
        for group, name in catalog.content("with_data").items()
        if group not in typed and chosen.get(group) == usual[group]
    ]


def name_of(config: dict[str, Any]) -> str:
    """Returns a run's algorithm and its log or environment, to begin its folder's name with."""
    env_id = str(config["env"]["id"]) if isinstance(config.get("env"), dict) else ""
    env_name = Path(env_id).stem if env_id.lower().endswith(".npz") else env_id
    log_name = Path(str(config["data"]["file"])).stem if "data" in config else ""
    return f"{config['choices']['algo']}_{log_name or env_name}"


def _register_resolvers() -> None:
    setup_globals()
    register = functools.partial(OmegaConf.register_new_resolver, replace=True)
    register("if_set", lambda value, yes, no: no if value is None else yes)
    register("if_equal", lambda one, other, yes, no: yes if one == other else no)
