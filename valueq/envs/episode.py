"""One environment, stepped by action index and read into arrays, to train or to evaluate."""

import math

import gymnasium as gym
import numpy as np

from valueq.errors import RunError
from valueq.spaces import Spaces
from valueq.spaces.actions import BadMask
from valueq.spaces.observations import BadObservation


class Episode:
    """The episode in progress. `obs` and `legal` are batches of one row, rewritten on each step."""

    def __init__(self, env: gym.Env, spaces: Spaces, label: str) -> None:
        self.env = env
        self.obs = np.zeros((1, spaces.observations.size), np.float32)
        self.legal = np.ones((1, spaces.actions.count), np.bool_)
        self.number = 0
        self.length = 0
        self.score = 0.0
        self.masked = False
        self._label = label
        self._obs_row, self._legal_row = self.obs[0], self.legal[0]
        self._write_observation = spaces.observations.write
        self._write_mask = spaces.actions.write_mask
        self._decode = spaces.actions.decode

    def reset(self, seed: int | None = None) -> None:
        self.number += 1
        self.length, self.score = 0, 0.0
        try:
            observation, info = self.env.reset(seed=seed)
        except Exception as error:
            raise self._failure(f"the environment's reset raised {error!r}") from error
        self._read(observation, info, ended=False)

    def step(self, action: int) -> tuple[float, bool, bool]:
        """Returns the reward, whether the episode terminated, and whether it ended in any way."""
        self.length += 1
        try:
            observation, given, terminated, truncated, info = self.env.step(self._decode(action))
        except Exception as error:
            raise self._failure(f"the environment raised {error!r}") from error
        try:
            reward = float(given)
        except (TypeError, ValueError):
            raise self._failure(f"the reward is {given!r}, which is not a number") from None
        if not math.isfinite(reward):
            raise self._failure(f"the reward is {reward}")
        self.score += reward
        ended = terminated or truncated
        self._read(observation, info, ended)
        return reward, terminated, ended

    def _read(self, observation: object, info: dict, ended: bool) -> None:
        try:
            self._write_observation(observation, self._obs_row)
            if self.masked or "action_mask" in info:
                self.masked = True
                self._write_mask(info.get("action_mask"), self._legal_row)
                if not ended and not np.count_nonzero(self._legal_row):
                    raise BadMask("the action mask allows no action, but the episode goes on")
        except (BadObservation, BadMask) as error:
            raise self._failure(str(error)) from None

    def _failure(self, cause: str) -> RunError:
        return RunError(f"{cause} on step {self.length} of {self._label} episode {self.number}")
