"""Exploration by random departures from the greedy action, on a schedule."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from valueq.bellman import dithering
from valueq.clock import Clock, LinearSchedule
from valueq.compiled import Array
from valueq.errors import RunError
from valueq.rewards import RewardSizes
from valueq.settings import NonNegative, Positive, Share

# A call to the generator costs as much as the choice that it is for.
UNIFORMS_AT_ONCE = 1024


@dataclass(eq=False)
class Exploration:
    """The `explore` group. A rule of your own gives `probabilities`."""

    rng: np.random.Generator

    STATE: ClassVar[tuple[str, ...]] = ("rng",)

    def probabilities(self, q: Array, legal: Array) -> Array:
        """Returns each action's probability, 0 where it is not legal. All are (rows, actions)."""
        raise NotImplementedError

    def choose(self, q: Array, legal: Array) -> Array:
        """Returns a legal action's index for each row of Q-values."""
        totals = np.cumsum(self.probabilities(q, legal) * legal, axis=1)
        if not (totals[:, -1] > 0)[legal.any(axis=1)].all():
            raise RunError(f"{type(self).__name__} gives no legal action a probability above 0")
        return (totals > self.rng.random((len(q), 1)) * totals[:, -1:]).argmax(axis=1)

    def report(self) -> dict[str, float]:
        """Returns measurements, by TensorBoard tag."""
        return {}


class Dithering(Exploration):
    """One of the built-in rules, whose one parameter follows the schedule `strength`."""

    STATE = ("strength", "rng", "uniforms", "used")

    def __init__(
        self, rule: int, name: str, strength: LinearSchedule, rng: np.random.Generator
    ) -> None:
        self.rule = rule
        self.name = name
        self.strength = strength
        self.rng = rng
        self.uniforms, self.used = np.empty(0), 0

    def probabilities(self, q: Array, legal: Array) -> Array:
        return dithering.batch_probabilities(self.rule, self.strength.now(), q, legal)

    def choose(self, q: Array, legal: Array) -> Array:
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
    return Dithering(rule, "epsilon", LinearSchedule(clock, start, final, fraction), rng)


def greedy(clock: Clock, rng: np.random.Generator) -> Dithering:
    return epsilon_greedy(clock, rng, start=0.0, final=0.0, fraction=0.0)


class RewardRelativeSchedule(LinearSchedule):
    """A schedule whose ends may be "auto": a default, times a typical reward to the `power`."""

    def __init__(
        self,
        clock: Clock,
        sizes: RewardSizes,
        ends: tuple[float | str, float | str],
        defaults: tuple[float, float],
        power: int,
        fraction: float,
    ) -> None:
        super().__init__(clock, *defaults, fraction)
        self.sizes, self.power = sizes, power
        self.ends = list(zip(ends, defaults, strict=True))

    def now(self) -> float:
        unit = self.sizes.typical**self.power
        self.start, self.final = (
            default * unit if isinstance(end, str) else end for end, default in self.ends
        )
        return super().now()


def boltzmann(
    clock: Clock,
    rng: np.random.Generator,
    reward_sizes: RewardSizes,
    temperature: Positive | Literal["auto"],
    final_temperature: Positive | Literal["auto"],
    fraction: Share,
) -> Dithering:
    ends = temperature, final_temperature
    schedule = RewardRelativeSchedule(clock, reward_sizes, ends, (1.0, 0.1), 1, fraction)
    return Dithering(dithering.BOLTZMANN, "temperature", schedule, rng)


def inverse_gap(
    clock: Clock,
    rng: np.random.Generator,
    reward_sizes: RewardSizes,
    strength: NonNegative | Literal["auto"],
    final_strength: NonNegative | Literal["auto"],
    fraction: Share,
) -> Dithering:
    ends = strength, final_strength
    schedule = RewardRelativeSchedule(clock, reward_sizes, ends, (1.0, 100.0), -1, fraction)
    return Dithering(dithering.INVERSE_GAP, "lambda", schedule, rng)
