"""Exploration by random departures from the greedy action, on a schedule."""

import numpy as np

from valueq.bellman import dithering
from valueq.clock import Clock, Ramp
from valueq.compiled import Array
from valueq.settings import NonNegative, Positive, Share

# A call to the generator costs as much as the choice that it is for.
UNIFORMS_AT_ONCE = 1024


class Dithering:
    STATE = ("strength", "rng", "uniforms", "used")

    def __init__(self, rule: int, name: str, strength: Ramp, rng: np.random.Generator) -> None:
        self.rule = rule
        self.name = name
        self.strength = strength
        self.rng = rng
        self.uniforms, self.used = np.empty(0), 0

    def choose(self, q: Array, legal: Array) -> Array:
        """A legal action index for each row of Q-values."""
        first = self.used
        self.used += len(q)
        if self.used > self.uniforms.size:
            self.uniforms = self.rng.random(max(len(q), UNIFORMS_AT_ONCE))
            first, self.used = 0, len(q)
        return dithering.choose(self.rule, self.strength.now(), q, legal, self.uniforms, first)

    def report(self) -> dict[str, float]:
        return {f"explore/{self.name}": self.strength.now()}


def epsilon_greedy(
    clock: Clock,
    rng: np.random.Generator,
    start: Share,
    final: Share,
    fraction: Share,
    non_greedy: bool = False,
) -> Dithering:
    rule = dithering.EPSILON_NON_GREEDY if non_greedy else dithering.EPSILON_GREEDY
    return Dithering(rule, "epsilon", Ramp(clock, start, final, fraction), rng)


def greedy(clock: Clock, rng: np.random.Generator) -> Dithering:
    return epsilon_greedy(clock, rng, start=0.0, final=0.0, fraction=0.0)


def boltzmann(
    clock: Clock,
    rng: np.random.Generator,
    temperature: Positive,
    final_temperature: Positive,
    fraction: Share,
) -> Dithering:
    ramp = Ramp(clock, temperature, final_temperature, fraction)
    return Dithering(dithering.BOLTZMANN, "temperature", ramp, rng)


def inverse_gap(
    clock: Clock,
    rng: np.random.Generator,
    strength: NonNegative,
    final_strength: NonNegative,
    fraction: Share,
) -> Dithering:
    ramp = Ramp(clock, strength, final_strength, fraction)
    return Dithering(dithering.INVERSE_GAP, "lambda", ramp, rng)
