"""Seven products that share a warehouse: a factored policy against a tuned (s, S) rule."""

import itertools

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, MultiDiscrete
from tasks import Rule

MEAN_DEMAND = np.array([1, 1.5, 2, 2, 2.5, 3, 4])
MARGIN = np.array([9, 4, 7, 3, 6, 2, 5])
LEVELS, PACK, CAPACITY, DAYS = 6, 2, 35, 100
ORDER_FEE, HOLDING_COST, RETURN_FEE = 3, 0.1, 1


def day(stock: np.ndarray, packs: np.ndarray, demand: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the next stock and the profit. Orders that do not fit are cut back in proportion,
    and demand that cannot be met is lost. The last axis is the product."""
    ordered = PACK * packs
    room, wanted = CAPACITY - stock.sum(-1, keepdims=True), ordered.sum(-1, keepdims=True)
    delivered = np.minimum(ordered, ordered * room // np.maximum(wanted, 1))
    sold = np.minimum(stock + delivered, demand)
    left = stock + delivered - sold
    costs = ORDER_FEE * (packs > 0) + HOLDING_COST * left + RETURN_FEE * (ordered - delivered)
    return left, (MARGIN * sold - costs).sum(-1)


class Warehouse(gym.Env):
    observation_space = Box(0, CAPACITY, MARGIN.shape)
    action_space = MultiDiscrete([LEVELS] * len(MARGIN))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock = np.zeros(len(MARGIN), int)
        return np.float32(self.stock), {}

    def step(self, action):
        self.stock, profit = day(self.stock, action, self.np_random.poisson(MEAN_DEMAND))
        return np.float32(self.stock), float(profit), False, False, {}


gym.register("Warehouse-v0", Warehouse, max_episode_steps=DAYS)


def returns(rule: Rule, seed: int, episodes: int) -> np.ndarray:
    """Returns each episode's profit. Every rule meets the same demands for the same seed."""
    demands = np.random.default_rng(seed).poisson(MEAN_DEMAND, (DAYS, episodes, len(MARGIN)))
    stock, total = np.zeros(demands.shape[1:], int), np.zeros(episodes)
    for demand in demands:
        stock, profit = day(stock, rule(stock), demand)
        total += profit
    return total


def reorder_rule(levels: np.ndarray) -> Rule:
    """At a stock of s or less, orders the packs that come nearest to S. `levels` is (s, S)."""
    low, high = levels.T
    return lambda stock: (stock <= low) * ((high - stock + 1) // PACK).clip(0, LEVELS - 1)


def tuned_levels() -> np.ndarray:
    """Tries every nearby (s, S) for each product in turn, until none gains."""
    levels = np.column_stack([MEAN_DEMAND, 2 * MEAN_DEMAND + 2]).astype(int)
    best, before = returns(reorder_rule(levels), 0, 200).mean(), None
    while best != before:
        before = best
        for product, *change in itertools.product(range(len(MARGIN)), *[range(-2, 3)] * 2):
            tried = levels.copy()
            tried[product] += change
            if (profit := returns(reorder_rule(tried), 0, 200).mean()) > best:
                best, levels = profit, tried
    return levels
