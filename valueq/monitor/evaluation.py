"""Scoring the greedy policy, on an environment and a seed that training never touches."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

import gymnasium as gym
import numpy as np

from valueq.envs.episode import Episode
from valueq.envs.generators import seeded
from valueq.qfunctions import QFunction
from valueq.settings import Count, CountOrZero, Finite
from valueq.spaces import Spaces

log = logging.getLogger("valueq")

STEPS_WITHOUT_TIME_LIMIT = 10_000
SECONDS_BETWEEN_LINES = 5.0


@dataclass
class EvalSettings:
    every: CountOrZero | None
    episodes: Count
    periodic_episodes: Count
    max_steps: Count | None
    target: Finite | None


@dataclass
class Score:
    """The outcome of each episode. `returns` are in the environment's own rewards, and
    `wrapped_returns` in those that its wrappers gave. `cut` counts those stopped at `max_steps`."""

    seed: int
    max_steps: int
    returns: list[float] = field(default_factory=list)
    wrapped_returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    cut: int = 0

    @property
    def mean(self) -> float:
        return float(np.mean(self.returns))

    def summary(self) -> dict[str, float]:
        """Returns the `eval` section of result.json."""
        wrapped = float(np.mean(self.wrapped_returns))
        return {
            "mean": self.mean,
            "std": float(np.std(self.returns)),
            "episodes": len(self.returns),
            "cut": self.cut,
            "seed": self.seed,
        } | ({} if math.isclose(wrapped, self.mean, rel_tol=1e-6) else {"wrapped_mean": wrapped})

    def cut_note(self) -> str:
        return (
            f"Evaluation cut {self.cut} of {len(self.returns)} episodes at {self.max_steps:,} "
            "steps. Set eval.max_steps to allow more, or env.max_episode_steps for a time limit."
        )


@dataclass
class Evaluator:
    """Plays greedily on an instance from `fresh`, so that no evaluation affects the next."""

    fresh: Callable[[], AbstractContextManager[gym.Env]]
    spaces: Spaces
    seed: int
    max_steps: int | None
    # Turns a Q-function into one on `spaces`, if it has others.
    adapt: Callable[[QFunction], QFunction] = lambda q: q

    def longest(self, env: gym.Env) -> int:
        """Returns the number of steps after which an episode is cut."""
        limit = (env.spec and env.spec.max_episode_steps) or self.spaces.observations.horizon
        return self.max_steps or limit or STEPS_WITHOUT_TIME_LIMIT

    def score(
        self,
        q: QFunction,
        episodes: int,
        stop_if_cut: bool = False,
        watch: Callable[[Episode], None] | None = None,
    ) -> Score:
        """Plays greedy episodes, always from the same seed, so that only the policy differs."""
        q = self.adapt(q)
        with self.fresh() as env, seeded(self.seed):
            score = Score(self.seed, self.longest(env))
            episode = Episode(env, self.spaces, "evaluation", self.seed)
            obs, legal, best = episode.obs, episode.legal[0], self.spaces.actions.best
            next_line = time.monotonic() + SECONDS_BETWEEN_LINES
            while episode.number < episodes and not (stop_if_cut and score.cut):
                episode.reset()
                ended = 0
                while not ended and episode.length < score.max_steps:
                    if watch:
                        watch(episode)
                    _, ended = episode.step(best(q.values(obs)[0], legal))
                    if (now := time.monotonic()) >= next_line:
                        next_line = now + SECONDS_BETWEEN_LINES
                        log.info(
                            f"Evaluating: step {episode.length:,} of episode "
                            f"{episode.number:,} of {episodes:,}."
                        )
                score.returns.append(episode.own_score)
                score.wrapped_returns.append(episode.score)
                score.lengths.append(episode.length)
                score.cut += not ended
        return score
