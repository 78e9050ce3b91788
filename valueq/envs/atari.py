"""Atari's preprocessing for observations that are the console's memory and not its screen."""

from typing import Any

import gymnasium as gym

from valueq.errors import UsageError


class FrameSkip(gym.Wrapper):
    """Repeats each action and adds up the rewards, which is all that applies without pixels."""

    def __init__(self, env: gym.Env, frame_skip: int = 4, noop_max: int = 0) -> None:
        if noop_max or frame_skip < 1:
            raise UsageError("With obs_type=ram, noop_max must be 0 and frame_skip at least 1.")
        super().__init__(env)
        self.frame_skip = frame_skip

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        total = 0.0
        for _ in range(self.frame_skip):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info
