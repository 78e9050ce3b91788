"""Transitions from acting in the environment."""

from statistics import fmean

import gymnasium as gym
import numpy as np

from valueq.clock import Clock
from valueq.envs.episode import Episode
from valueq.settings import Share
from valueq.spaces import Spaces
from valueq.transitions import Actor, Transitions

# Bounds a block's memory, and the wait for a progress report or a stop.
LONGEST_BLOCK = 256


class Rollout:
    """Plays episode after episode. Only termination stops the bootstrap; a time limit does not."""

    def __init__(
        self, env: gym.Env, spaces: Spaces, clock: Clock, rng: np.random.Generator, gamma: Share
    ) -> None:
        self.clock = clock
        self.gamma = gamma
        self.episode = Episode(env, spaces, "training")
        self._seed = int(rng.integers(2**31))
        self._longest = Transitions.zeros(LONGEST_BLOCK, spaces)
        self._blocks: dict[int, Transitions] = {}
        self._finished: list[tuple[float, int]] = []

    def collect(self, act: Actor, steps: int) -> Transitions:
        episode, clock = self.episode, self.clock
        obs, legal = episode.obs, episode.legal
        if not episode.number:
            episode.reset(self._seed)
        if steps not in self._blocks:
            self._blocks[steps] = self._longest[:steps]
        block = self._blocks[steps]
        for row in range(len(block.records)):
            block.obs[row] = obs
            block.action[row] = action = act(obs, legal).item()
            clock.step += 1
            block.reward[row], terminated, ended = episode.step(action)
            block.discount[row] = 0.0 if terminated else self.gamma
            block.next_obs[row] = obs
            block.next_legal[row] = legal
            block.ended[row] = ended
            if ended:
                self._finished.append((episode.score, episode.length))
                episode.reset()
        return block

    def report(self) -> dict[str, float]:
        if not self._finished:
            return {}
        scores, lengths = zip(*self._finished, strict=True)
        self._finished.clear()
        return {"train/return": fmean(scores), "train/episode_length": fmean(lengths)}
