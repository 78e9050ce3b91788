"""Builds parts from config sections. A part's signature says what it needs."""

import inspect
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from valueq.errors import UsageError, suggestion
from valueq.settings import checked, kinds_of, locate, signature_of

Config = dict[str, Any]
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_WHO_USES = {"features": "Features are for net=linear, algo=linear_q and algo=lsvi."}


@dataclass
class Assembly:
    """Calls a section's `_target_`, and fills each argument from the first place that has it:

    1. the section itself, checked against the argument's annotation;
    2. `rng`, a generator that is the part's own;
    3. what the run provides, such as `spaces` and `clock`;
    4. the section of that name, built in turn;
    5. the `algo` section, if the argument has no default.

    A part that is named in `adapters` is handed on as that function returns it.
    """

    config: Config
    seed: int
    provided: dict[str, Callable[[], Any]]
    parts: dict[str, Any] = field(default_factory=dict)
    adapters: dict[str, Callable[[Any], Any]] = field(default_factory=dict)
    _algo_keys_used: set[str] = field(default_factory=lambda: {"_target_"})

    def generator(self, name: str) -> np.random.Generator:
        """Returns a part's generator, keyed by name so that a new part changes no other's draws."""
        sequence = np.random.SeedSequence(self.seed, spawn_key=[zlib.crc32(name.encode())])
        return np.random.default_rng(sequence)

    def part(self, name: str) -> Any:
        if name not in self.parts:
            provide = self.provided.get(name)
            self.parts[name] = provide() if provide else self.build(name, self.config[name])
        return self.parts[name]

    def build(self, name: str, section: Any, factory: Callable[..., Any] | None = None) -> Any:
        if not isinstance(section, dict):
            raise UsageError(f"{name} must be a group of settings, not {section!r}.")
        settings = dict(section)
        factory = factory or locate(name, settings.pop("_target_", None))
        if not callable(factory):
            raise UsageError(f"{name}._target_ must name a class or a function.")
        parameters = signature_of(factory).parameters
        kinds = kinds_of(factory.__init__ if isinstance(factory, type) else factory)  # type: ignore[misc]
        if name == "algo":
            self._algo_keys_used.update(parameters)
        else:
            self._refuse_unknown(name, settings.keys() - parameters.keys(), list(parameters))

        arguments = {}
        for key, parameter in parameters.items():
            kind = kinds.get(key, Any)
            if key in settings:
                arguments[key] = checked(f"{name}.{key}", settings[key], kind)
            elif key == "rng":
                arguments[key] = self.generator(name)
            elif key in self.provided or _names_a_part(self.config.get(key)):
                arguments[key] = self.adapters.get(key, lambda part: part)(self.part(key))
            elif parameter.default is parameter.empty and parameter.kind not in _VARIADIC:
                arguments[key] = self.from_algo(key, kind, name)
        return factory(**arguments)

    def refuse_unused(self, run_keys: set[str]) -> None:
        """Raises UsageError for a setting that nothing read, so that none is silently ignored."""
        unused_keys = self.config["algo"].keys() - self._algo_keys_used
        self._refuse_unknown("algo", unused_keys, sorted(self._algo_keys_used))
        for name in sorted(self.config.keys() - self.parts.keys() - run_keys):
            if _names_a_part(self.config[name]) or name in self.config["choices"]:
                choice = self.config["choices"].get(name, "...")
                raise UsageError(
                    f"{self._setup()} has no use for {name}, so remove {name}={choice} and its "
                    f"keys. {_WHO_USES.get(name, 'For that, use algo=ddqn.')}"
                )
            raise UsageError(f"Nothing reads the key {name}.{suggestion(name, self.config)}")

    def from_algo(self, key: str, kind: Any, name: str = "algo") -> Any:
        if key not in self.config["algo"]:
            raise UsageError(f"{self._setup(name)} needs {key}, which is not set.")
        self._algo_keys_used.add(key)
        return checked(f"algo.{key}", self.config["algo"][key], kind)

    def _refuse_unknown(self, name: str, unknown: set[str], known: list[str]) -> None:
        for key in sorted(unknown):
            hint = suggestion(f"{name}.{key}", [f"{name}.{other}" for other in known], 0.8)
            cure = hint or f" If it comes from a file, remove it with '~{name}.{key}'."
            raise UsageError(f"{name}.{key} is not a setting of {self._setup(name)}.{cure}")

    def _setup(self, name: str = "algo") -> str:
        choice = self.config["choices"].get(name)
        return f"{name}={choice}" if choice else name


def _names_a_part(section: Any) -> bool:
    return isinstance(section, dict) and "_target_" in section
