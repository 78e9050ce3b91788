"""Scoring a policy or a rule, on an environment and seeds that training never touches."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from valueq.compiled import Array
from valueq.envs import generators
from valueq.envs.compiled import time_limit_of
from valueq.envs.episode import Episode
from valueq.envs.making import ENV_SEED_STRIDE
from valueq.envs.wrappers import is_stock
from valueq.qfunctions import QFunction
from valueq.settings import Count, CountOrZero, Finite
from valueq.sources import BulkPlayer
from valueq.sources.copies import NUMBERS
from valueq.spaces import Spaces

log = logging.getLogger("valueq")

STEPS_WITHOUT_TIME_LIMIT = 10_000
SECONDS_BETWEEN_LINES = 5.0
MOST_AT_ONCE = 256

# Given an environment, returns its episode, and a function that takes one step and gives `ended`.
Player = Callable[[gym.Env], tuple[Any, Callable[[], int]]]
# Is shown the episode after each reset and each step.
Watcher = Callable[[Any], None]


@dataclass
class EvalSettings:
    every: CountOrZero | None
    episodes: Count
    periodic_episodes: Count
    max_steps: Count | None
    target: Finite | None


class Figure(NamedTuple):
    """One number of `info` in one episode, over the steps that gave it."""

    mean: float
    total: float
    last: float


@dataclass
class Score:
    """The outcome of each episode. `returns` are in the environment's own rewards, and
    `wrapped_returns` in those that its wrappers gave. `endings` has 0 for one that was stopped at
    `max_steps`, and `info` each one's figures, where they were gathered."""

    seed: int
    max_steps: int
    returns: list[float] = field(default_factory=list, repr=False)
    wrapped_returns: list[float] = field(default_factory=list, repr=False)
    lengths: list[int] = field(default_factory=list, repr=False)
    endings: list[int] = field(default_factory=list, repr=False)
    info: list[dict[str, Figure]] = field(default_factory=list, repr=False)

    def __repr__(self) -> str:
        low, high = self.interval
        return f"Score(mean={self.mean:.6g}, interval=({low:.6g}, {high:.6g}))"

    def __sub__(self, other: Score) -> Score:
        """Returns the difference in each episode, whose interval is that of a paired comparison."""
        if (self.seed, len(self.returns)) != (other.seed, len(other.returns)):
            raise ValueError("only scores with the same seed and number of episodes are paired")
        gains = np.subtract(self.returns, other.returns).tolist()
        return Score(self.seed, self.max_steps, gains, gains)

    def seed_of(self, episode: int) -> int:
        return (self.seed + episode * ENV_SEED_STRIDE) % 2**31

    @property
    def mean(self) -> float:
        return float(np.mean(self.returns))

    @property
    def error(self) -> float:
        """The standard error of the mean, which is infinite for one episode."""
        count = len(self.returns)
        return float(np.std(self.returns, ddof=1)) / math.sqrt(count) if count > 1 else math.inf

    @property
    def interval(self) -> tuple[float, float]:
        """Student's 95% interval for the mean."""
        from scipy.special import stdtrit

        half = float(stdtrit(max(len(self.returns) - 1, 1), 0.975)) * self.error
        return self.mean - half, self.mean + half

    @property
    def cut(self) -> int:
        return self.endings.count(0)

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


class RandomQ:
    """Values under which the greedy action is any legal one, with equal chances."""

    def __init__(self, spaces: Spaces, seed: int) -> None:
        self.count, self.rng = spaces.actions.count, np.random.default_rng([seed, 1])

    def values(self, obs: Array) -> Array:
        return self.rng.random((len(obs), self.count))


class InfoFigures:
    """Gathers the numbers in `info`, for each episode."""

    def __init__(self) -> None:
        self.episodes: list[dict[str, list[float]]] = []

    def __call__(self, episode: Any) -> None:
        if not episode.length:
            self.episodes.append(defaultdict(list))
        for key, value in episode.info.items() if episode.length else ():
            if type(value) in NUMBERS:
                self.episodes[-1][str(key)].append(float(value))

    def rows(self) -> list[dict[str, Figure]]:
        return [
            {key: Figure(fmean(values), sum(values), values[-1]) for key, values in each.items()}
            for each in self.episodes
        ]


@dataclass
class Evaluator:
    """Plays on an instance from `fresh`, so that no evaluation affects the next."""

    fresh: Callable[[], AbstractContextManager[gym.Env]]
    spaces: Spaces
    seed: int
    max_steps: int | None
    # Turns a Q-function into one on `spaces`, if it has others.
    adapt: Callable[[QFunction], QFunction] = lambda q: q
    bulk_player: BulkPlayer | None = None

    def longest(self, env: gym.Env) -> int:
        """Returns the number of steps after which an episode is cut."""
        return longest_episode(env, self.max_steps, self.spaces.observations.horizon)

    def score(
        self,
        q: QFunction,
        episodes: int,
        stop_if_cut: bool = False,
        watchers: Sequence[Watcher] = (),
    ) -> Score:
        """Plays greedy episodes. A `RandomQ` needs no adapting."""
        q = q if isinstance(q, RandomQ) else self.adapt(q)

        def greedy(env: gym.Env) -> tuple[Episode, Callable[[], int]]:
            episode = Episode(env, self.spaces, "evaluation", self.seed)
            obs, legal, best = episode.obs, episode.legal[0], self.spaces.actions.best
            return episode, lambda: episode.step(best(q.values(obs)[0], legal))[1]

        with self.fresh() as env:
            score = Score(self.seed, self.longest(env))
            if not self.bulk_player or watchers:
                return play(env, greedy, score, episodes, stop_if_cut, watchers)
        for first in range(0, episodes, MOST_AT_ONCE):
            seeds = [*map(score.seed_of, range(first, episodes)[:MOST_AT_ONCE])]
            returns, lengths, endings = self.bulk_player(q, seeds, score.max_steps)
            score.returns += returns
            score.wrapped_returns += returns
            score.lengths += lengths
            score.endings += endings
        return score


def longest_episode(env: gym.Env, max_steps: int | None, horizon: int | None = None) -> int:
    return max_steps or time_limit_of(env) or horizon or STEPS_WITHOUT_TIME_LIMIT


def play(
    env: gym.Env,
    player: Player,
    score: Score,
    episodes: int,
    stop_if_cut: bool = False,
    watchers: Sequence[Watcher] = (),
) -> Score:
    """Fills `score`. Each episode has a seed of its own, so all players meet the same ones."""
    episode, step = player(env)
    next_line, may_draw_anywhere = time.monotonic() + SECONDS_BETWEEN_LINES, not is_stock(env)
    with generators.seeded(score.seed):
        for number in range(episodes):
            seed = score.seed_of(number)
            if may_draw_anywhere:
                generators.seed_all(seed)
                generators.seed_spaces(env.unwrapped, seed)
            episode.reset(seed)
            ended = 0
            for watch in watchers:
                watch(episode)
            while not ended and episode.length < score.max_steps:
                ended = step()
                for watch in watchers:
                    watch(episode)
                if (now := time.monotonic()) >= next_line:
                    next_line = now + SECONDS_BETWEEN_LINES
                    log.info(
                        f"Evaluating: step {episode.length:,} of episode {number + 1:,} of "
                        f"{episodes:,}."
                    )
            score.returns.append(episode.own_score)
            score.wrapped_returns.append(episode.score)
            score.lengths.append(episode.length)
            score.endings.append(ended)
            if stop_if_cut and not ended:
                break
    return score
