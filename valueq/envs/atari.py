"""ale-py's own vector environment, set up to give what Gymnasium's Atari wrappers give."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

from valueq.envs.wrappers import wrappers_of
from valueq.machine import cores

_SHARED = {"game", "repeat_action_probability", "full_action_space"}


def vector_form(env: gym.Env, count: int) -> gym.vector.VectorEnv | None:
    """Returns `count` copies of an Atari game, or None unless they can be just like `env`."""
    wrappers: list[Any] = wrappers_of(env)
    if not env.spec or [*map(type, wrappers)] != [FrameStackObservation, AtariPreprocessing]:
        return None
    (stack, frames), given = wrappers, dict(env.spec.kwargs)
    limits = given.pop("max_num_frames_per_episode", None), env.spec.max_episode_steps
    longest = min(filter(None, limits), default=0)
    is_alike = (
        given.pop("frameskip", None) == 1
        and set(given) == _SHARED
        and longest
        and frames.observation_space == gym.spaces.Box(0, 255, frames.screen_size[::-1], np.uint8)
        and not (frames.noop_max or frames.terminal_on_life_loss)
        and frames.frame_skip > 1
        and stack.padding_type == "reset"
    )
    if not is_alike:
        return None
    from ale_py.vector_env import AtariVectorEnv

    games = AtariVectorEnv(
        **given,
        num_envs=count,
        num_threads=min(count, cores()),
        max_num_frames_per_episode=longest,
        frameskip=frames.frame_skip,
        img_width=frames.screen_size[0],
        img_height=frames.screen_size[1],
        stack_num=stack.stack_size,
        noop_max=0,
        reward_clipping=False,
        use_fire_reset=False,
    )
    return _RepeatFirstFrame(games, frames.frame_skip)


class _RepeatFirstFrame(gym.vector.VectorWrapper):
    """Fills a new episode's stack with its first frame, where ale-py leaves zeros."""

    def __init__(self, games: gym.vector.VectorEnv, frame_skip: int) -> None:
        super().__init__(games)
        self.frame_skip = frame_skip

    def reset(self, **arguments: Any) -> Any:
        return self._filled(*self.env.reset(**arguments))

    def step(self, actions: Any) -> Any:
        return self._filled(*self.env.step(actions))

    def _filled(self, stacks: Any, *rest: Any) -> tuple[Any, ...]:
        info = rest[-1]
        del info["env_id"]  # It would be logged as a figure.
        for stack, frame in zip(stacks, info["episode_frame_number"], strict=True):
            if (first := len(stack) - 1 + -frame // self.frame_skip) > 0:
                stack[:first] = stack[first]
        return stacks, *rest
