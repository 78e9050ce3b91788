"""Everything that a run needs, built from its config. Mistakes surface here, before training."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

import gymnasium as gym

from valueq.clock import Clock
from valueq.envs.making import EnvRecipe
from valueq.errors import UsageError
from valueq.learners import Learner
from valueq.runs.assembly import Assembly, Config
from valueq.runs.evaluation import EvalSettings, Evaluator
from valueq.settings import Count, Seed, Size, checked
from valueq.trainer import Source

_RUN_SETTINGS: dict[str, Any] = {
    "seed": Seed,
    "steps": Count,
    "device": Literal["auto", "cpu", "cuda"],
    "engine": Literal["auto", "torch"],
    "threads": Size,
    "log_every": Count | None,
}
_RUN_SECTIONS = {"choices", "env", "eval"}


class Parts:
    """`cleanup` closes the environments."""

    def __init__(self, config: Config, cleanup: ExitStack) -> None:
        find_modules_in_working_directory()
        settings = {key: checked(key, config.get(key), kind) for key, kind in _RUN_SETTINGS.items()}
        self.config = config | settings
        self.clock = Clock(settings["steps"])
        self._cleanup = cleanup
        assembly = Assembly(
            self.config,
            settings["seed"],
            provided={
                "clock": lambda: self.clock,
                "env": lambda: self.env,
                "spaces": lambda: self.spaces,
                "device": lambda: settings["device"],
                "engine": lambda: settings["engine"],
            },
        )
        self.eval: EvalSettings = assembly.build("eval", config.get("eval"), EvalSettings)
        self.recipe: EnvRecipe = assembly.build("env", config.get("env"), EnvRecipe)
        self.env = self._make_env()
        self.spaces = self.recipe.spaces_of(self.env)
        self.source: Source = assembly.part("source")
        self.learner: Learner = assembly.part("algo")
        assembly.refuse_unused(_RUN_SETTINGS.keys() | _RUN_SECTIONS)
        for key, plain in (("device", "cpu"), ("engine", "auto")):
            if settings[key] not in ("auto", plain) and key not in assembly.parts:
                raise UsageError(f"{key}={settings[key]} is for networks, and this run has none.")
        seed = int(assembly.generator("eval").integers(2**31))
        self.evaluator = Evaluator(self._make_env(), self.spaces, seed, self.eval.max_steps)

    def _make_env(self) -> gym.Env:
        return self._cleanup.enter_context(self.recipe.make())


def find_modules_in_working_directory() -> None:
    """Last on the path, so that a file there cannot stand in for an installed package."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
