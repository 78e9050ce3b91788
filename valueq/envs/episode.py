"""One environment, stepped by action index and read into arrays, to train or to evaluate."""

import math
from array import array
from typing import Any

import gymnasium as gym
import numpy as np

from valueq.compiled import Array
from valueq.errors import RunError
from valueq.spaces import Spaces
from valueq.spaces.actions import BadMask
from valueq.spaces.observations import BadObservation
from valueq.transitions import CUT, TERMINATED


def blank_rows(spaces: Spaces, count: int) -> tuple[Array, Array]:
    """Arrays for `count` observations and their legal actions."""
    return spaces.observations.zeros(count), np.ones((count, spaces.actions.count), np.bool_)


class Episode:
    """The episode in progress. Each step rewrites `obs` and `legal`, which are batches of one row.

    Pickling an environment does not save it faithfully. So an episode's state is the generator
    from before its reset and its actions, and restoring it plays them again.
    """

    def __init__(
        self,
        env: gym.Env,
        spaces: Spaces,
        label: str,
        seed: int,
        rows: tuple[Array, Array] | None = None,
    ) -> None:
        self.env = env
        self.seed = seed
        self.obs, self.legal = rows or blank_rows(spaces, 1)
        self.number = 0
        self.length = 0
        self.score = 0.0
        self.info: dict[str, Any] = {}
        self.masked = False
        self.horizon = spaces.observations.horizon
        self._time = spaces.observations.columns(self.obs[0])[-1:]
        self._label = label
        self._obs_row, self._legal_row = self.obs[0], self.legal[0]
        self._write_observation = spaces.observations.write
        self._write_mask = spaces.actions.write_mask
        self._decode = spaces.actions.decode
        self._bare = env.unwrapped
        self._generator: Any = None
        self._actions = array("i")

    def reset(self) -> None:
        """Only the first is seeded; the environment's generator runs on from there."""
        self._generator = self._bare.np_random.bit_generator.state if self.number else None
        self.number += 1
        self._begin(None if self._generator else self.seed)

    def _begin(self, seed: int | None) -> None:
        self.length, self.score = 0, 0.0
        del self._actions[:]
        try:
            observation, info = self.env.reset(seed=seed)
        except Exception as error:
            raise self._failure(f"the environment's reset raised {error!r}") from error
        self._read(observation, info, ended=0)

    def step(self, action: int) -> tuple[float, int]:
        """Returns the reward, and 0, CUT or TERMINATED."""
        self.length += 1
        self._actions.append(action)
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
        ended = TERMINATED if terminated else CUT if truncated or self.length == self.horizon else 0
        self.info = info
        self._read(observation, info, ended)
        return reward, ended

    def state(self) -> dict[str, Any]:
        return {
            "number": self.number,
            "generator": self._generator,
            "actions": np.array(self._actions),
            "obs": self.obs,
            "score": self.score,
        }

    def restore(self, state: dict[str, Any]) -> bool:
        """Returns whether it came out the same. If not, a new episode has begun."""
        self.number, self._generator = state["number"], state["generator"]
        self._begin(self.seed)
        if self._generator:
            self._bare.np_random.bit_generator.state = self._generator
            self._begin(None)
        # An environment with state of its own may end early, or mask an action that it allowed.
        actions = state["actions"].tolist()
        replayed = all(self._legal_row[each] and not self.step(each)[1] for each in actions)
        if replayed and self.score == state["score"] and np.array_equal(self.obs, state["obs"]):
            return True
        self._begin(self.seed + self.number)
        self.reset()
        return False

    def _read(self, observation: object, info: dict, ended: int) -> None:
        if self.horizon:
            self._time[0] = min(self.length, self.horizon - 1)
        try:
            self._write_observation(observation, self._obs_row)
            if self.masked or "action_mask" in info:
                self.masked = True
                self._write_mask(info.get("action_mask"), self._legal_row)
                if not ended and 1 not in self._legal_row.tobytes():
                    raise BadMask(
                        "the action mask allows no action, though the episode has not ended"
                    )
        except (BadObservation, BadMask) as error:
            raise self._failure(str(error)) from None

    def _failure(self, cause: str) -> RunError:
        return RunError(f"{cause} on step {self.length} of {self._label} episode {self.number}")
