"""The suite's own environments, and the disturbances that real ones bring."""

from collections.abc import Callable

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete
from scipy.special import expit, factorial

# From a batch of observations to an action for each.
Rule = Callable[[np.ndarray], np.ndarray]

MEAN_DEMAND, LARGEST_ORDER = 5, 10


class LostSales(gym.Env):
    """Zipkin's (2008) inventory. The state is the stock, and then the orders on their way."""

    action_space = Discrete(LARGEST_ORDER + 1)

    def __init__(self, lead_time: int, penalty: float) -> None:
        self.lead_time, self.penalty = lead_time, penalty
        self.observation_space = Box(0, np.inf, (lead_time,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = [0] * self.lead_time
        return np.float32(self.state), {}

    def step(self, order):
        stock, arriving, *later = *self.state, int(order)
        left = stock - int(self.np_random.poisson(MEAN_DEMAND))
        self.state = [max(left, 0) + arriving, *later]
        return np.float32(self.state), float(min(-left, self.penalty * left)), False, False, {}

    def mean_cost(self, rule: Rule, shops: int = 1000, periods: int = 1000) -> float:
        """Returns the rule's long-run cost per period, with a standard error of about 0.05%."""
        rng, demands = np.random.default_rng(0), np.arange(40)
        chances = np.exp(-MEAN_DEMAND) * float(MEAN_DEMAND) ** demands / factorial(demands)
        left = np.arange(LARGEST_ORDER * (periods + 100))[:, None] - demands
        expected_cost = np.maximum(left, -self.penalty * left) @ chances
        states, costs = np.zeros((shops, self.lead_time), int), []
        for _ in range(periods + 100):  # The first hundred are for settling.
            costs.append(expected_cost[states[:, 0]].mean())
            left = np.maximum(states[:, 0] - rng.poisson(MEAN_DEMAND, shops), 0)
            states = np.column_stack([states[:, 1:], rule(np.float32(states))])
            states[:, 0] += left
        return float(np.mean(costs[100:]))


class Clicks(gym.Env):
    """A contextual bandit: show one of five offers to a visitor, who seldom clicks."""

    observation_space, action_space = Box(-np.inf, np.inf, (6,)), Discrete(5)
    weights = np.random.default_rng(0).normal(0, 0.3, (6, 5))

    def chances(self, visitors: np.ndarray) -> np.ndarray:
        return expit(visitors @ self.weights - 4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.visitor = self.np_random.standard_normal(6, np.float32)
        return self.visitor, {}

    def step(self, offer):
        clicked = self.np_random.random() < self.chances(self.visitor)[offer]
        return self.visitor, float(clicked), True, False, {}

    def share_of_optimum(self, rule: Rule) -> float:
        visitors = np.random.default_rng(1).standard_normal((100_000, 6), np.float32)
        chances = self.chances(visitors)
        return chances[np.arange(len(visitors)), rule(visitors)].sum() / chances.max(axis=1).sum()


class Disturbed(gym.Wrapper):
    """Changes what the agent sees and is paid, but not which policy is best.

    Every other input is in a unit `units_apart` times the rest's.
    """

    def __init__(self, env, scale=1.0, shift=0.0, noise=0.0, noise_inputs=0, units_apart=1.0):
        super().__init__(env)
        self.scale, self.shift, self.noise, self.noise_inputs = scale, shift, noise, noise_inputs
        (width,) = env.observation_space.shape
        self.units = np.float32(units_apart ** (np.arange(width) % 2 - 0.5))
        self.observation_space = Box(-np.inf, np.inf, (width + noise_inputs,))
        self.rng = np.random.default_rng(0)

    def seen(self, observations: np.ndarray) -> np.ndarray:
        noise = self.rng.standard_normal((*observations.shape[:-1], self.noise_inputs), np.float32)
        return np.concatenate([observations * self.units, noise], axis=-1)

    def reset(self, *, seed=None, options=None):
        observation, info = self.env.reset(seed=seed, options=options)
        self.rng = np.random.default_rng(self.np_random.integers(2**63))
        return self.seen(observation), info

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        reward = self.scale * reward + self.shift + self.noise * self.rng.standard_normal()
        return self.seen(observation), reward, *rest


gym.register("LostSales-v0", LostSales, max_episode_steps=1000)
gym.register("Clicks-v0", Clicks)
