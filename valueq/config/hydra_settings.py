"""The settings under `hydra`. Each is honoured or refused, whether it was typed or is in a file."""

import re
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from valueq.config.hydra_adapter import PLAIN_PLUGINS
from valueq.config.layers import Layer, dotted, leaves
from valueq.errors import UsageError

LONGEST_NAME = 160
_HONOURED = (
    "run.dir",
    "sweep.dir",
    "sweep.subdir",
    "launcher",
    "sweeper",
    "job.env_set",
    "job.env_copy",
    "job.name",
    "job.config",
    "searchpath",
    "mode",
)
# These values only ask for what valueq does anyway.
_ALREADY_SO: dict[str, tuple[object, ...]] = {
    "job.chdir": (False, None),
    "output_subdir": (None,),
    "verbose": (False,),
}
_ALLOWED_CHOICES = {"job_logging": ("none", "disabled"), "hydra_logging": ("none", "disabled")}

Mode = Literal["run", "sweep"]


class HydraSettings:
    """Reads the `hydra` section of `tree`, which is the whole config as Hydra composed it."""

    def __init__(self, tree: DictConfig, layers: Sequence[Layer], parsed: list[Override]) -> None:
        self.tree = tree
        values = (leaves({each.key_or_group: each.value()}) for each in parsed)
        typed = (dotted(key) for pairs in values for key, _ in pairs)
        self.typed = {key.removeprefix("hydra.") for key in typed if key.split(".")[0] == "hydra"}
        in_files = (key for layer in layers for key in layer.values if key[0] == "hydra")
        self._given = self.typed | {dotted(key[1:]) for key in in_files}
        self._refuse_unused()

    def is_given(self, key: str) -> bool:
        """Says whether the user set this key under `hydra`, or one below it."""
        return any(f"{each}.".startswith(f"{key}.") for each in self._given)

    def plugin(self, kind: str) -> dict[str, Any] | None:
        """Returns the settings of the "launcher" or "sweeper", unless it is Hydra's plain one."""
        settings: Any = OmegaConf.to_container(self.tree.hydra[kind])
        plain = PLAIN_PLUGINS[kind]
        is_plain = all(settings.get(key) == plain[key] for key in plain.keys() - {"params"})
        return None if is_plain else settings

    def sweep_lines(self) -> list[str]:
        """Returns hydra.sweeper.params as overrides."""
        with resolving(self.tree):
            params = self.tree.hydra.sweeper.get("params") or {}
            return [f"{key}={values}" for key, values in params.items()]

    def environment(self) -> dict[str, str]:
        """Returns the environment variables of hydra.job.env_set.

        Those of env_copy are left out: they are set here already, and may be secrets.
        """
        job = self.tree.hydra.job
        with resolving(self.tree):
            return {key: job.env_set[key] for key in job.env_set if key not in job.env_copy}

    def require_no_sweep(self) -> None:
        for kind in PLAIN_PLUGINS:
            if self.plugin(kind):
                raise UsageError(f"hydra/{kind} is for sweeps, with: valueq train -m")
        if self.sweep_lines():
            raise UsageError("hydra.sweeper.params is for sweeps, with: valueq train -m")

    def require_mode(self, mode: Mode) -> None:
        """Refuses a setting for sweeps in a single run, and the reverse.

        Files may name a folder for each of the two, so that they serve both.
        """
        asked = self.tree.hydra.mode
        if asked and (asked.name == "RUN") != (mode == "run"):
            raise UsageError(f"hydra.mode is {asked.name}. Remove it; -m alone makes a sweep.")
        for key in ("sweep.dir", "sweep.subdir") if mode == "run" else ("run.dir",):
            if self.names(key) and (key in self.typed or not self.names(f"{mode}.dir")):
                what = "a single run" if mode == "run" else "a sweep"
                raise UsageError(f"hydra.{key} does not apply to {what}. Use hydra.{mode}.dir.")

    def names(self, key: str) -> bool:
        """Says whether the user gave a folder's name, as `key`, that is not blank."""
        section, leaf = key.split(".")
        raw: Any = OmegaConf.to_container(self.tree.hydra[section])
        return key in self._given and raw[leaf] != ""

    def folder(self, mode: Mode, name: str) -> Path:
        """Returns hydra.run.dir or hydra.sweep.dir, or else a new folder under outputs/."""
        if self.names(f"{mode}.dir"):
            with resolving(self.tree):
                return Path(self.tree.hydra[mode].dir).expanduser()
        stamp = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{secrets.token_hex(3)}"
        return Path("outputs", f"{safe_name(name)}_{stamp}")

    def subfolder(self) -> str:
        """Returns hydra.sweep.subdir, or an empty name if the user gave none."""
        with resolving(self.tree):
            return str(self.tree.hydra.sweep.subdir) if self.names("sweep.subdir") else ""

    def _refuse_unused(self) -> None:
        hydra = self.tree.hydra
        unused = [
            f"hydra.{key}"
            for key in sorted(self._given)
            if not f"{key}.".startswith(tuple(f"{each}." for each in _HONOURED))
            and not (key in _ALREADY_SO and OmegaConf.select(hydra, key) in _ALREADY_SO[key])
        ]
        for group, choice in hydra.runtime.choices.items():
            owner, _, name = group.partition("/")
            plain = (None, "default", *_ALLOWED_CHOICES.get(name, ()))
            if owner == "hydra" and name not in PLAIN_PLUGINS and choice not in plain:
                unused.insert(0, f"{group}={choice}")
        if unused:
            raise UsageError(
                f"valueq does not use {unused[0]}, so remove it. Of Hydra's settings, it takes "
                "the folders, the launcher, the sweeper and hydra.job.env_set."
            )


def safe_name(text: str) -> str:
    """Returns one folder name, free of all that a shell or a file system treats specially."""
    name = re.sub(r"[^\w.=,+-]+", "-", re.sub(r"['\"\[\]]", "", text)).strip(".-")
    return name.encode()[:LONGEST_NAME].decode(errors="ignore")


@contextmanager
def resolving(tree: DictConfig) -> Iterator[None]:
    """Lets `${hydra:...}` resolve against this config, and explains what does not resolve."""
    shared: Any = HydraConfig.instance()
    theirs = shared.cfg
    shared.cfg = tree
    try:
        yield
    except OmegaConfBaseException as error:
        raise UsageError(f"{error.full_key}: {str(error).splitlines()[0]}") from None
    finally:
        shared.cfg = theirs
