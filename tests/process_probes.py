"""Environments that act on the process that they run in."""

import ctypes
import os
import signal
from pathlib import Path

import gymnasium as gym


class Coin(gym.Env):
    """One step long. It pays the number in the environment variable COIN_PAYS."""

    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float(os.environ.get("COIN_PAYS", 0)), True, False, {}


class Signalling(Coin):
    """Sends its process the signal named in SIGNAL_TO_SEND at step 100, once in a test."""

    steps = 0

    def step(self, action):
        self.steps += 1
        if self.steps == 100 and not Path("signalled").exists():
            Path("signalled").touch()
            signal.raise_signal(signal.Signals[os.environ["SIGNAL_TO_SEND"]])
        return super().step(action)


class Hanging(Coin):
    """Never returns from a step, and holds the GIL all the while."""

    def step(self, action):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        Path("hanging").touch()
        while True:
            ctypes.PyDLL(None).sleep(600)


class PaysItsGpu(Coin):
    def step(self, action):
        return 0, float(os.environ["CUDA_VISIBLE_DEVICES"]), True, False, {}
