import numba
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete

import valueq


def sales(stock, demand):
    return min(stock, demand)


class Shelf(valueq.CompiledEnv):
    observation_space, action_space = MultiDiscrete([9, 3], start=[0, 1]), Discrete(4, start=1)
    time_limit, figures = 12, ("sold", "is_empty")
    demand, prices = 2.0, np.array([1.0, 2.0, 4.0])

    def start(self, rng):
        return np.array([rng.integers(0, 5), 1])

    def transition(self, state, order, rng):
        sold = sales(state[0] + order - 1, rng.poisson(self.demand))
        reward = self.prices[state[1] - 1] * sold - order
        state[0], state[1] = state[0] + order - 1 - sold, state[1] % 3 + 1
        return reward, rng.random() < 0.05, sold, state[0] == 0

    def mask(self, state):
        return np.arange(4) + state[0] <= 8


class Drift(valueq.CompiledEnv):
    observation_space, action_space = Box(-np.inf, np.inf, (1,)), Box(-1, 1, (2,))
    time_limit = 9

    def start(self, rng):
        return rng.normal(0, 1, 2)

    def transition(self, state, push, rng):
        state += push
        return -abs(state[0] - state[1]), False

    def observe(self, state):
        return state[0] - state[1]


class Wordy(Drift):
    def transition(self, state, push, rng):
        state += push
        return self.cost(state), False

    def cost(self, state):
        return 1.0


class Count(valueq.CompiledEnv):
    observation_space, action_space, time_limit = Box(0, 200, (1,), np.int64), Discrete(3), 10

    def __init__(self, **parameters):
        self.scratch = np.zeros(150)
        super().__init__(**parameters)

    def start(self, rng):
        return np.zeros(1, np.int64)

    def transition(self, state, action, rng):
        state[0] += 1
        return float(action), False


def fill_tank(self, state, action, rng):
    state[0] += 0.5
    return 0.0, False


def clear_scratch(self, rng):
    self.scratch[0] = 0
    return np.zeros(1, np.int64)


@numba.njit
def look_up(table, place):
    return table[place]


class Overrun(Count):
    time_limit = 200

    def transition(self, state, action, rng):
        state[0] += 1
        return 1.0 * (look_up(self.scratch, state[0]) == 0), False


PRIZE = 1.0


class Prized(Count):
    figures, length = ("wait",), 0

    def transition(self, state, action, rng):
        state[0] = 1 - state[0]
        return PRIZE, False, self.length if state[0] else np.nan


class Parts(Count):
    action_space = MultiDiscrete([2, 3])

    def transition(self, state, action, rng):
        state[0] += 1
        return float(action.sum()), False

    def mask(self, state):
        return np.array([1, state[0] % 2, state[0] % 3 == 0, 1, state[0] < 5])
