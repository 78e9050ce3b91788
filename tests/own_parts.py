"""Feature maps, Q-functions and learners such as users write."""

from collections import defaultdict, deque
from dataclasses import dataclass

import numpy as np

from valueq.learners import Learner
from valueq.qfunctions import features


@dataclass
class Fourier(features.Fourier):
    """Named like its parent, and with other values."""

    def encode(self, obs, xp=np):
        indexes, values = super().encode(obs, xp)
        return indexes, values * values


class Projection:
    """No subclass, no dataclass, random, and written for NumPy alone."""

    def __init__(self, spaces, rng):
        self.spaces, self.rng, self.size, self.squash = spaces, rng, 6, np.tanh
        self.matrix = rng.normal(size=(spaces.observations.size, 6))

    def encode(self, obs):
        return features.EVERY, self.squash(obs @ self.matrix) / 3


class ByDictionary:
    def __init__(self, spaces):
        self.rows = defaultdict(float, {(0, 1): np.float32(2), (0, 0): -np.inf})
        self.actions, self.recent = range(spaces.actions.count), deque([{1, 2}], maxlen=3)

    def values(self, obs):
        return np.array([[self.rows[int(row[0]), a] for a in self.actions] for row in obs])


class Pessimist:
    def __init__(self, *nets):
        self.nets = nets

    def values(self, obs, xp=np):
        return xp.minimum(*(net.values(obs) for net in self.nets))


class InTorch:
    def __init__(self, spaces):
        from torch import nn

        self.module = nn.Sequential(nn.Linear(spaces.observations.size, spaces.actions.count))

    def values(self, obs):
        import torch

        return self.module(torch.tensor(obs)).detach().numpy()


class WithLambda(ByDictionary):
    def __init__(self, spaces):
        super().__init__(spaces)
        self.squash = lambda x: x


class Forgetful(ByDictionary):
    def __getstate__(self):
        return vars(self) | {"rows": defaultdict(float)}


class Fixed(Learner):
    """Plays the first action, and estimates by a Q-function of the class that `q` names."""

    def __init__(self, spaces, q: str):
        self.q = globals()[q](spaces)

    def act(self, obs, legal):
        return legal.argmax(axis=1)

    def learn(self, block):
        pass

    def estimate(self):
        return self.q

    def report(self):
        return {}
