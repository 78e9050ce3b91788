"""A small environment, and ways of giving it one fault each."""

import gymnasium as gym
import numpy as np


class Walk(gym.Env):
    """Step left or right along a line, to an exit on the right. Each step costs 1."""

    action_space = gym.spaces.Discrete(2)
    metadata = {"render_modes": ["ansi"]}  # noqa: RUF012

    def __init__(self, length=6, cost=1.0, stuck=False, deaf=False, render_mode=None):
        self.length, self.cost, self.stuck, self.deaf = length, cost, stuck, deaf
        self.observation_space, self.render_mode = gym.spaces.Box(0, length, (2,)), render_mode

    def seen(self):
        return np.float32([self.place, 1 if self.stuck else self.np_random.random()])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = 0, 0
        return self.seen(), {}

    def step(self, action):
        luck = self.np_random.integers(2)
        self.place, self.time = (
            max(self.place + 2 * (luck if self.deaf else action) - 1, 0),
            self.time + 1,
        )
        return self.seen(), -self.cost, self.place == self.length, self.time == 30, {"luck": luck}

    def render(self):
        return "." * self.place + "@"


class Cue(gym.Env):
    """The first observation says which door pays, two steps later."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return self.cue, {}

    def step(self, action):
        self.time += 1
        return (
            min(1 + self.time, 3),
            float(self.time == 3 and action == self.cue),
            self.time == 3,
            False,
            {},
        )


def right(observation):
    return 1
