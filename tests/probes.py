"""Tiny environments whose Q-values or transitions are known exactly."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Constant(gym.Env):
    """One state, with the same reward for ever."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(1)

    def __init__(self, reward=1.0, terminate_at=None):
        self.reward, self.terminate_at = reward, terminate_at

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        self.time += 1
        return np.ones(1, np.float32), self.reward, self.time == self.terminate_at, False, {}


class Fork(gym.Env):
    """Two steps. At gamma 0.9, Q is [[0.9 * 2, 1], [2, -1]], times `scale`.

    Observations start at 5 and actions at -1. With `masked`, the second state's better action is
    illegal, so that Q(first state, first action) is 0.9 * -1.
    """

    observation_space = spaces.Discrete(2, start=5)
    action_space = spaces.Discrete(2, start=-1)

    def __init__(self, scale=1.0, masked=False):
        self.scale, self.masked = scale, masked

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 5
        return 5, self._info([1, 1])

    def step(self, action):
        assert action in self.action_space
        if self.state == 5 and action == -1:
            self.state = 6
            return 6, 0.0, False, False, self._info([0, 1])
        assert not (self.masked and self.state == 6 and action == -1), "took a masked action"
        reward = {(5, 0): 1, (6, -1): 2, (6, 0): -1}[self.state, action]
        return self.state, reward * self.scale, True, False, self._info([0, 0])

    def _info(self, mask):
        return {"action_mask": np.array(mask, np.int8)} if self.masked else {}


class Counter(gym.Env):
    """Counts up from 0, and rewrites the one array that it returns."""

    observation_space = spaces.Box(0, np.inf, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, length=5):
        self.length = length
        self.array = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.array[0] = 0
        return self.array, {}

    def step(self, action):
        self.array += 1
        return self.array, float(self.array[0]), bool(self.array[0] == self.length), False, {}


class Faulty(Counter):
    """Goes wrong in the named way on its `at`-th step in all."""

    def __init__(self, fault, at=7):
        super().__init__()
        self.fault, self.countdown = fault, at

    def step(self, action):
        observation, reward, *ends, info = super().step(action)
        self.countdown -= 1
        match self.fault if self.countdown == 0 else None:
            case "observation":
                observation = observation * np.nan
            case "shape":
                observation = np.zeros(3)
            case "reward":
                reward = np.inf
            case "mask":
                info = {"action_mask": [0, 0]}
            case "raises":
                raise KeyError("the simulator broke")
        return observation, reward, *ends, info


class Film(gym.Env):
    """Frames of one brightness: 0, 1, 2, then a cut, and 100, 101, ... Brightness pays."""

    action_space = spaces.Discrete(2)

    def __init__(self, shape=(6, 6, 1), lengths=(2, 5)):
        self.observation_space = spaces.Box(0, 255, tuple(shape), np.uint8)
        self.lengths, self.episode = lengths, -1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.time = (self.episode + 1) % 2, 0
        return self._frame(), {}

    def step(self, action):
        self.time += 1
        return self._frame(), 3.0, False, self.time == self.lengths[self.episode], {"fuel": 2}

    def _frame(self):
        return np.full(self.observation_space.shape, 100 * self.episode + self.time, np.uint8)


class Assorted(gym.Env):
    """Random observations of every kind at once, with MultiDiscrete actions and masks."""

    action_space = spaces.MultiDiscrete([2, 3], start=[1, -1])

    def __init__(self, image=True):
        parts = {
            "level": spaces.Box(0, 1000, (2,), np.float64),
            "inner": spaces.Tuple([spaces.Discrete(3, start=7), spaces.MultiBinary(2)]),
        }
        pictures = {"view": spaces.Box(0, 255, (7, 6, 3), np.uint8)} if image else {}
        self.observation_space = spaces.Dict(parts | pictures)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._observe()

    def step(self, action):
        assert action in self.action_space
        assert self.mask[1][action[1] + 1]
        observation, info = self._observe()
        return observation, float(action.sum()), self.np_random.random() < 0.2, False, info

    def _observe(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.mask = np.ones(2, np.int8), self.np_random.permutation(np.int8([1, 1, 0]))
        return self.observation_space.sample(), {"action_mask": self.mask}


class Forgetful(Counter):
    """No function of its generator and actions: its rewards count the steps of its whole life."""

    life = 0

    def step(self, action):
        self.life += 1
        observation, _, *rest = super().step(action)
        return observation, float(self.life), *rest


def Normalized(inputs):
    from torch import nn

    return nn.Sequential(nn.BatchNorm1d(inputs), nn.Linear(inputs, 8), nn.Dropout(0.2))


for probe in (Constant, Fork, Counter, Faulty, Film, Assorted, Forgetful):
    gym.register(f"{probe.__name__}-v0", probe)


def above(settings, key, limit):
    """Returns whether a config's section has that setting, with a number over the limit in
    a brief run on vectors."""
    value = settings.get(key)
    value = {"batch_size": 128, "train_every": 2, "warmup": 1e9}[key] if value == "auto" else value
    return value is not None and value > limit
