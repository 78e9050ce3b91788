"""Playing a user's own rule, which gives the environment's actions itself."""

import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from valueq.envs.wrappers import Tap, as_number
from valueq.errors import RunError, UsageError
from valueq.settings import signature_of
from valueq.transitions import CUT, TERMINATED


class RuleEpisode:
    """`rule` takes an observation, and `info` too if it needs a second argument or has one of
    that name. A class is called to make one. Any method `reset` is called before each episode."""

    def __init__(self, env: gym.Env, rule: Callable[..., Any]) -> None:
        try:
            rule = rule() if isinstance(rule, type) else rule
            signature = signature_of(rule)
        except Exception as error:
            raise UsageError(
                f"A rule must be a function, or a class with no arguments: {error!r}"
            ) from error
        self.env, self.rule, self._tap = env, rule, Tap.beneath(env)
        self.number = self.length = 0
        self.score = 0.0
        try:
            signature.bind(None)
            self._takes_info = [*signature.parameters][1:2] == ["info"]
        except TypeError:
            self._takes_info = True

    @property
    def own_score(self) -> float:
        return self._tap.own(self.score) if self._tap else self.score

    def reset(self, seed: int) -> None:
        self.number, self.length, self.score = self.number + 1, 0, 0.0
        if self._tap:
            self._tap.begin_episode()
        getattr(self.rule, "reset", lambda: None)()
        self.observation, self.info = self.env.reset(seed=seed)

    def step(self) -> int:
        self.length += 1
        doing = "The rule"
        try:
            action = self.rule(*(self.observation, self.info)[: 1 + self._takes_info])
            doing = f"Given the rule's action {action!r}, the environment"
            self.observation, reward, terminated, truncated, self.info = self.env.step(action)
        except Exception as error:
            raise self._failure(f"{doing} raised {error!r}") from error
        if not math.isfinite(number := as_number(reward)):
            raise self._failure(f"The reward is {reward}, which is not one finite number,")
        self.score += number
        return TERMINATED if as_number(terminated or 0) else CUT if as_number(truncated or 0) else 0

    def _failure(self, cause: str) -> RunError:
        return RunError(f"{cause} on step {self.length} of episode {self.number}.")
