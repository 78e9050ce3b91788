"""Scoring saved policies, a random one and users' own rules, all on the same episodes."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium as gym

from valueq.config import changes
from valueq.config.assembly import Assembly, Config
from valueq.envs.making import EnvRecipe, Maker, import_path
from valueq.errors import UsageError
from valueq.monitor.evaluation import (
    Evaluator,
    InfoFigures,
    RandomQ,
    Score,
    Watcher,
    longest_episode,
    play,
)
from valueq.monitor.rules import RuleEpisode
from valueq.policy import policy_file
from valueq.policy.acting import Policy
from valueq.run.actions import evaluator_in, usual_actions
from valueq.run.folder import CONFIG, read_config
from valueq.run.process import find_modules_in_working_directory
from valueq.settings import Count, Seed, checked, locate
from valueq.spaces.description import require_alike

RANDOM = "random"
# A policy, a user's function from an observation to an action, or RANDOM.
Contestant = Policy | Callable[..., Any] | str


@dataclass
class Arena:
    """An environment, and the episodes of it that every contestant plays.

    `config` has the sections `env` and `eval`, and the `seed` that the environment is made with.
    """

    config: Config
    seed: Any = 0
    maker: Maker | None = None
    render: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, run: Path | None, lines: Sequence[str] = (), **more: Any) -> Arena:
        """Returns a run's environment, or the default settings, with these overrides."""
        find_modules_in_working_directory()
        stored = read_config(run) if run else changes.defaults()
        maker, env = more.get("maker"), stored["env"]
        if maker and not (env["id"] and (env.get("unnamed") or import_path(maker) == env["id"])):
            # The run's arguments were for another class, and its other settings still hold.
            env |= {"id": env["id"] or "the environment", "kwargs": {}}
        return cls(changes.applied(stored, lines), **more)

    def __post_init__(self) -> None:
        self.seed = checked("seed", self.seed, Seed)
        self.max_steps = checked("eval.max_steps", self.config["eval"]["max_steps"], Count | None)
        assembly = Assembly({"choices": {}}, 0, {"maker": lambda: self.maker})
        self.recipe: EnvRecipe = assembly.build("env", self.config["env"], EnvRecipe)
        if not self.recipe.id:
            raise UsageError(
                "This run learned from a log, and has no environment. Name one with env=ID, or "
                "estimate its value with: valueq eval RUN data=FILE"
            )

    @contextmanager
    def opened(self) -> Iterator[gym.Env]:
        with self.recipe.factory(self.config["seed"], **self.render)(0) as env:
            yield env

    def evaluator(self, env: gym.Env, policy: Policy) -> Evaluator:
        spaces = policy.spaces
        if spaces.schema:
            return evaluator_in(env, self.recipe, spaces, self.seed, self.max_steps)
        now = f"{self.recipe.id} has"
        require_alike("observation", spaces.single.space, env.observation_space, now)
        require_alike("action", spaces.actions.space, env.action_space, now)
        return Evaluator(lambda: nullcontext(env), spaces, self.seed, self.max_steps)

    def score(
        self, who: Contestant, episodes: Any, watch: Callable[[gym.Env], Any] | None = None
    ) -> Score:
        """`watch` is given the environment, and returns a context that yields a `Watcher`."""
        episodes, figures = checked("episodes", episodes, Count), InfoFigures()
        with self.opened() as env, watch(env) if watch else nullcontext() as watcher:
            watchers: list[Watcher] = [figures, watcher] if watcher else [figures]
            if isinstance(who, Policy):
                score = self.evaluator(env, who).score(who.q, episodes, watchers=watchers)
            elif isinstance(who, str):
                actions = usual_actions(env.action_space, self.recipe.action_bins)
                spaces = self.recipe.spaces_of(env, actions, None)
                evaluator = Evaluator(lambda: nullcontext(env), spaces, self.seed, self.max_steps)
                score = evaluator.score(RandomQ(spaces, self.seed), episodes, watchers=watchers)
            else:
                episode = RuleEpisode(env, who)
                score = Score(self.seed, longest_episode(env, self.max_steps))
                play(env, lambda _: (episode, episode.step), score, episodes, watchers=watchers)
        score.info = figures.rows()
        return score


def contestant(name: str | os.PathLike[str], trust: Any = False) -> Contestant:
    """Opens `random`, a run's folder, or a function named as in my_module:rule."""
    text = os.fspath(name)
    if text == RANDOM:
        return RANDOM
    if Path(text).expanduser().exists() or ":" not in text:
        return open_policy(Path(text).expanduser(), trust=trust)
    find_modules_in_working_directory()
    if not callable(rule := locate("against", text)):
        raise UsageError(f"{text} must be a function from an observation to an action.")
    return rule


def open_policy(run: Path, which: Any = "final", trust: Any = False) -> Policy:
    """Loads a policy for a command. With `trust`, its own code may be in the working directory."""
    find_modules_in_working_directory()
    return policy_file.load(run, which, trust=checked("trust", trust, bool))


def wrapper_names(policy: Policy, run: Path) -> list[str]:
    """Returns the wrappers that the policy was trained through, from its file or run's config."""
    if policy.spaces.wrappers or not (run / CONFIG).is_file():
        return policy.spaces.wrappers
    wrappers = read_config(run)["env"].get("wrappers", [])
    return [each if isinstance(each, str) else each["_target_"] for each in wrappers]
