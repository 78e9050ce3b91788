"""Zipkin's lost-sales inventory, with a lead time of 2, as a compiled environment."""

import numpy as np
from gymnasium.spaces import Box, Discrete

import valueq


class LostSales(valueq.CompiledEnv):
    observation_space, action_space = Box(0, 40, (2,), np.int64), Discrete(11)
    time_limit, figures = 1000, ("lost",)
    demand, penalty = 5.0, 4.0

    def start(self, rng):
        return np.zeros(2, np.int64)  # The stock, and the order on its way.

    def transition(self, state, order, rng):
        left = state[0] - rng.poisson(self.demand)
        state[0], state[1] = min(max(left, 0) + state[1], 40), order
        return min(-left, self.penalty * left), False, max(-left, 0)
