"""Two classic control tasks as compiled environments, with the constants that Gymnasium uses."""

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from valueq.compiled import Array
from valueq.envs.compiled import CompiledEnv

_ACROBOT_BOUNDS = np.float32([1, 1, 1, 1, 4 * math.pi, 9 * math.pi])  # type: ignore[arg-type]


class MountainCar(CompiledEnv):
    """Moore's (1990) car, which must swing back to climb the hill. The state is (x, speed)."""

    observation_space = Box(np.array([-1.2, -0.07], "f4"), np.array([0.6, 0.07], "f4"))
    action_space = Discrete(3)
    force, gravity = 0.001, 0.0025

    def start(self, rng: np.random.Generator) -> Array:
        return np.array([rng.uniform(-0.6, -0.4), 0.0])

    def transition(self, state: Array, action: Any, rng: np.random.Generator) -> tuple[float, bool]:
        push = (action - 1) * self.force - self.gravity * math.cos(3 * state[0])
        speed = min(max(state[1] + push, -0.07), 0.07)
        x = min(max(state[0] + speed, -1.2), 0.6)
        state[0], state[1] = x, max(speed, 0.0) if x == -1.2 else speed
        return -1.0, x >= 0.5 and speed >= 0


class Acrobot(CompiledEnv):
    """Sutton's (1996) two links, with a motor between them, which must swing above the bar.

    The state is the two angles, and then their speeds.
    """

    observation_space, action_space = Box(-_ACROBOT_BOUNDS, _ACROBOT_BOUNDS), Discrete(3)
    seconds = 0.2

    def start(self, rng: np.random.Generator) -> Array:
        return rng.uniform(-0.1, 0.1, 4).astype(np.float32).astype(np.float64)

    def transition(self, state: Array, action: Any, rng: np.random.Generator) -> tuple[float, bool]:
        now, torque, dt = (state[0], state[1], state[2], state[3]), action - 1.0, self.seconds
        k1 = _rates(now, torque)  # One step of fourth-order Runge-Kutta.
        k2 = _rates(_moved(now, k1, dt / 2), torque)
        k3 = _rates(_moved(now, k2, dt / 2), torque)
        k4 = _rates(_moved(now, k3, dt), torque)
        for at in range(4):
            state[at] += dt / 6 * (k1[at] + 2 * k2[at] + 2 * k3[at] + k4[at])
        for link in range(2):
            fastest = (4 + 5 * link) * math.pi
            state[link] = (state[link] + math.pi) % (2 * math.pi) - math.pi
            state[2 + link] = min(max(state[2 + link], -fastest), fastest)
        is_above = -math.cos(state[0]) - math.cos(state[0] + state[1]) > 1
        return 0.0 if is_above else -1.0, is_above

    def observe(self, state: Array) -> Any:
        one, other = state[0], state[1]
        return math.cos(one), math.sin(one), math.cos(other), math.sin(other), state[2], state[3]


Four = tuple[float, float, float, float]


def _moved(state: Four, rates: Four, dt: float) -> Four:
    a, b, c, d = state
    return a + dt * rates[0], b + dt * rates[1], c + dt * rates[2], d + dt * rates[3]


def _rates(state: Four, torque: float) -> Four:
    """The equations of motion, for links whose length, mass and moment of inertia are all 1."""
    upper, lower, upper_speed, lower_speed = state
    sine, cosine = math.sin(lower), math.cos(lower)
    inertia, coupling = 3.5 + cosine, 1.25 + 0.5 * cosine
    on_lower = 4.9 * math.sin(upper + lower)
    on_upper = 14.7 * math.sin(upper) + on_lower
    on_upper -= sine * lower_speed * (0.5 * lower_speed + upper_speed)
    driving = torque + coupling / inertia * on_upper - 0.5 * upper_speed**2 * sine - on_lower
    lower_rate = driving / (1.25 - coupling**2 / inertia)
    return upper_speed, lower_speed, -(coupling * lower_rate + on_upper) / inertia, lower_rate
