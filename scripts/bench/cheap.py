"""Environments that cost next to nothing, so that they hide none of valueq's time."""

import gymnasium as gym
import numpy as np


class Wide(gym.Env):
    """1,000 features."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1000,))
    table = np.random.default_rng(0).standard_normal((5000, 1000), np.float32) / 32

    def __init__(self, actions=100):
        self.action_space = gym.spaces.Discrete(actions)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(len(self.table)))
        return self.table[self.state], {}

    def step(self, action):
        reward = self.table.item(self.state, action)
        self.state = (31 * self.state + action + 1) % len(self.table)
        return self.table[self.state], reward, False, False, {}


class Parts(Wide):
    """Eight features, and a reward that is a sum over components of five choices each."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (8,))

    def __init__(self, components):
        self.action_space = gym.spaces.MultiDiscrete([5] * components)
        self.firsts = 5 * np.arange(components)

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0][:8], {}

    def step(self, action):
        reward = self.table[self.state].take(self.firsts + action).sum()
        self.state = (31 * self.state + 1) % len(self.table)
        return self.table[self.state, :8], reward, False, False, {}


gym.register("Wide-v0", Wide, max_episode_steps=200)
gym.register("Parts-v0", Parts, max_episode_steps=200)
