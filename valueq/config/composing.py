"""From overrides to a job: a resolved config and the folder to run it in."""

import functools
import re
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, cast

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.basic_launcher import BasicLauncherConf
from hydra._internal.core_plugins.basic_sweeper import BasicSweeperConf
from hydra._internal.utils import create_config_search_path
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from valueq.config import catalog, mistakes, overrides
from valueq.config.hydra_adapter import UserFolder
from valueq.errors import UsageError

PRIMARY = "train"
LONGEST_NAME = 160


@dataclass
class Job:
    config: dict[str, Any]
    folder: Path


class Composer:
    """Holds a loader of its own, so that it also works inside the caller's own Hydra app."""

    def __init__(self, config_dirs: Sequence[str] = (), primary: str = PRIMARY) -> None:
        register_resolvers()
        search_path = create_config_search_path("pkg://valueq.configs")
        schema = search_path.get_path().pop()  # Hydra wants this one last.
        for folder in config_dirs:
            if not Path(folder).is_dir():
                raise UsageError(f"The config folder {folder} does not exist.")
            search_path.append("command-line", f"{UserFolder.scheme()}://{Path(folder).resolve()}")
        search_path.get_path().append(schema)
        self.loader = ConfigLoaderImpl(search_path)
        self.config_dirs = [str(Path(folder).resolve()) for folder in config_dirs]
        self.primary = primary

    def job(self, lines: Sequence[str]) -> Job:
        composed, config = self.compose(lines)
        self.require_own_launcher(composed)
        return Job(config, self.folder(composed, "run", self.name_of(config)))

    def sweep_config(self, lines: Sequence[str]) -> DictConfig:
        """Hydra's config for a sweep as a whole, which names its launcher and its sweeper."""
        try:
            return self.loader.load_configuration(self.primary, list(lines), RunMode.MULTIRUN)
        except (HydraException, yaml.YAMLError, ValueError, OSError) as error:
            raise mistakes.explain(error, overrides.parse(lines, self.loader), self._load) from None

    @staticmethod
    def require_own_launcher(composed: DictConfig) -> None:
        for plugin in plugins_of(composed):
            raise UsageError(f"hydra/{plugin} is for sweeps, with: valueq train -m")

    @staticmethod
    def name_of(config: dict[str, Any]) -> str:
        env_id = str(config["env"]["id"]) if isinstance(config.get("env"), dict) else ""
        env_name = Path(env_id).stem if env_id.lower().endswith(".npz") else env_id
        return f"{config['choices']['algo']}_{env_name}"

    def compose(self, lines: Sequence[str]) -> tuple[DictConfig, dict[str, Any]]:
        """Hydra's config, and the plain resolved one that a run takes."""
        parsed = overrides.parse(lines, self.loader)
        mistakes.check_choices(self.loader, parsed)
        lines = self._with_env_choice(list(lines), parsed)
        try:
            composed = self._load(lines)
        except (HydraException, yaml.YAMLError, ValueError, OSError) as error:
            raise mistakes.explain(error, parsed, self._load) from None
        with _resolving(composed):
            job = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
            config = cast(dict, OmegaConf.to_container(job, resolve=True, throw_on_missing=True))
        if "choices" not in config:  # A run's own config.yaml is complete already.
            config = self._completed(config, dict(composed.hydra.runtime.choices), parsed)
        return composed, config

    def folder(self, composed: DictConfig, mode: str, name: str) -> Path:
        """Where `hydra.run.dir` or `hydra.sweep.dir` says, or else a new name under outputs/."""
        with _resolving(composed):
            told = composed.hydra[mode].dir if self._told(composed, mode) else ""
        stamp = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{secrets.token_hex(3)}"
        return Path(told).expanduser() if told else Path("outputs", f"{safe_name(name)}_{stamp}")

    def subfolder(self, composed: DictConfig, number: int, varied: Sequence[str]) -> str:
        composed.hydra.job.num, composed.hydra.job.id = number, str(number)
        with _resolving(composed):
            told = composed.hydra.sweep.subdir if self._told(composed, "sweep.subdir") else ""
        return str(told) or safe_name(",".join(varied)) or str(number)

    def _with_env_choice(self, lines: list[str], parsed: list[Override]) -> list[str]:
        """Which env file and preset apply, where the id alone does not say.

        An id such as ALE/Pong-v5, with no file of its own, takes those of its namespace. An .npz
        file takes none, and nor does a class, which must not inherit the default environment's.
        """
        given = {override.key_or_group: override for override in parsed}
        exists = self.loader.repository.config_exists
        if "env" not in given:
            is_own = {"env._target_", "env.id"} & given.keys() and self.primary == PRIMARY
            return ["env=own", *lines] if is_own else lines
        env_id = str(given["env"].value())
        namespace = env_id.rpartition(":")[2].partition("/")[0]
        if env_id.lower().endswith(".npz"):
            namespace = "npz"
        elif exists(f"env/{env_id}") or not exists(f"env/{namespace}"):
            return lines
        lines = [line for line in lines if not line.startswith("env=")]
        return [f"env={namespace}", f"env.id={overrides.quoted(env_id)}", *lines]

    def _told(self, composed: DictConfig, key: str) -> bool:
        """train.yaml blanks Hydra's own folder names; a run's config.yaml leaves them in place."""
        given = composed.hydra.overrides.hydra
        return self.primary == PRIMARY or any(line.startswith(f"hydra.{key}") for line in given)

    def _load(self, lines: Sequence[str]) -> DictConfig:
        return self.loader.load_configuration(self.primary, list(lines), RunMode.RUN)

    def _completed(
        self, config: dict[str, Any], choices: dict[str, Any], parsed: list[Override]
    ) -> dict[str, Any]:
        choices = {key: name for key, name in choices.items() if name and "hydra/" not in key}
        if not self.loader.repository.config_exists(f"tuned/{choices.get('tuned')}"):
            choices["tuned"] = "none"
        if isinstance(config.get("env"), dict):
            env = config["env"]
            env["id"] = str(env.get("id") or env.get("_target_") or choices.get("env", ""))
            if env["id"].lower().endswith(".npz"):  # So that the run resumes from any folder.
                env["id"] = str(Path(env["id"]).expanduser().absolute())
        if "algo" not in choices or "algo" not in config:
            raise UsageError("No algorithm is chosen. See: valueq list")
        typed = {override.key_or_group for override in parsed}
        for group in catalog.PART_GROUPS:
            self._drop_leaked_keys(config, group, choices.get(group), typed)
        return {"choices": dict(sorted(choices.items())), **config}

    def _drop_leaked_keys(
        self, config: dict[str, Any], group: str, choice: str | None, typed: set[str]
    ) -> None:
        """A preset holds numbers for every option, such as target.period and target.tau.

        Those of the options not chosen go, unless the command line asked for them.
        """
        section = config.get(group)
        if not isinstance(section, dict):
            return
        by_option = catalog.keys_by_option(group)
        own = by_option[choice] if choice in by_option else self._keys_of(group, choice)
        for key in section.keys() & set.union(*by_option.values()) - own - {"_target_"}:
            if f"{group}.{key}" not in typed:
                del section[key]
        if not section:
            del config[group]

    def _keys_of(self, group: str, choice: str | None) -> set[str]:
        if choice is None:
            return set()
        option = self.loader.load_configuration(f"{group}/{choice}", [], RunMode.RUN)
        return set(option.get(group) or ())


def plugins_of(composed: DictConfig) -> list[str]:
    """Of "launcher" and "sweeper", those that differ from Hydra's plain ones."""
    plain: dict[str, Any] = {"launcher": BasicLauncherConf(), "sweeper": BasicSweeperConf()}
    return [name for name, settings in plain.items() if composed.hydra[name] != asdict(settings)]


def register_resolvers() -> None:
    setup_globals()
    register = functools.partial(OmegaConf.register_new_resolver, replace=True)
    register("if_set", lambda value, yes, no: no if value is None else yes)
    register("if_equal", lambda one, other, yes, no: yes if one == other else no)


def safe_name(text: str) -> str:
    """One folder name, with nothing in it that a shell or a file system treats specially."""
    name = re.sub(r"[^\w.=,+-]+", "-", re.sub(r"['\"\[\]]", "", text)).strip(".-")
    return name.encode()[:LONGEST_NAME].decode(errors="ignore")


@contextmanager
def _resolving(composed: DictConfig) -> Iterator[None]:
    """Lets `${hydra:...}` resolve against this config."""
    shared: Any = HydraConfig.instance()
    theirs = shared.cfg
    shared.cfg = composed
    try:
        yield
    except OmegaConfBaseException as error:
        raise UsageError(f"{error.full_key}: {str(error).splitlines()[0]}") from None
    finally:
        shared.cfg = theirs
