"""Scoring the greedy policy, on an environment and a seed that training never touches."""

from collections.abc import Callable
from dataclasses import dataclass

import gymnasium as gym
import numpy as np

from valueq.bellman.targets import best_action
from valueq.envs.episode import Episode
from valueq.settings import Count, CountOrZero, Finite
from valueq.spaces import Spaces
from valueq.values import QFunction

STEPS_WITHOUT_TIME_LIMIT = 10_000


@dataclass
class EvalSettings:
    every: CountOrZero | None
    episodes: Count
    periodic_episodes: Count
    max_steps: Count | None
    target: Finite | None


@dataclass
class Score:
    returns: list[float]
    lengths: list[int]
    cut: int
    max_steps: int

    @property
    def mean(self) -> float:
        return float(np.mean(self.returns))

    def summary(self) -> dict[str, float]:
        return {
            "mean": self.mean,
            "std": float(np.std(self.returns)),
            "episodes": len(self.returns),
            "cut": self.cut,
        }

    def cut_note(self) -> str:
        return (
            f"Evaluation cut {self.cut} of {len(self.returns)} episodes at {self.max_steps:,} "
            "steps. Set eval.max_steps to allow more, or env.max_episode_steps for a time limit."
        )


class Evaluator:
    def __init__(self, env: gym.Env, spaces: Spaces, seed: int, max_steps: int | None) -> None:
        self.env = env
        self.spaces = spaces
        self.seed = seed
        time_limit = (env.spec and env.spec.max_episode_steps) or spaces.observations.horizon
        self.max_steps = max_steps or time_limit or STEPS_WITHOUT_TIME_LIMIT

    def score(
        self,
        q: QFunction,
        episodes: int,
        stop_if_cut: bool = False,
        watch: Callable[[Episode], None] | None = None,
    ) -> Score:
        """Starts from the same seed each time, so that scores differ by the policy alone."""
        episode = Episode(self.env, self.spaces, "evaluation", self.seed)
        obs, legal = episode.obs, episode.legal[0]
        score = Score([], [], 0, self.max_steps)
        while episode.number < episodes and not (stop_if_cut and score.cut):
            episode.reset()
            ended = 0
            while not ended and episode.length < self.max_steps:
                if watch:
                    watch(episode)
                _, ended = episode.step(best_action(q.values(obs)[0], legal))
            score.returns.append(episode.score)
            score.lengths.append(episode.length)
            score.cut += not ended
        return score
