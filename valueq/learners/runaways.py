"""Keeping states in which costs have run away from drowning the rest.

Random actions can make a queue or a stock grow without bound. The values there are thousands of
times a good policy's, and so are their errors, beside which the gaps that matter are lost.
"""

from dataclasses import dataclass

import numpy as np

from valueq.compiled import Array
from valueq.learners.centring import Centre
from valueq.nets.scaling import FEWEST_SAMPLES, OUTGROWN_UNIT, RARE, reward_size, value_unit
from valueq.qfunctions import QFunction, in_batches
from valueq.spaces import Actions
from valueq.transitions import Transitions

SAMPLED_ROWS, ROUNDS = 4000, 4
# Quantiles of Q. Distances count down from a good value, and a merely poor one is no runaway.
POOR, GOOD = 0.2, 0.75
# In reward sizes. It is twice the largest reward, so no single cost makes a state a runaway.
NEAR = 2 * RARE


@dataclass
class Runaways:
    """A transition has run away if its Q is more than `reach` below a good one's.

    `reach` is 0 until leaving such transitions out makes the rewards several times smaller.
    """

    q: QFunction
    actions: Actions
    centre: Centre
    reach: float = 0.0

    STATE = ("reach",)

    def usual(self, experience: Transitions, newest: Transitions, least: float) -> Transitions:
        """Fits `reach`, and returns the experience to fit scales to. Rewards count as being of at
        least the size `least`."""
        poor, good = np.quantile(values := self._values(newest), [POOR, GOOD])
        if not self.reach:
            self.reach = self._first_reach(experience, good, float(good - poor), least)
        usual = newest[good - values <= self.reach]
        if not self.reach or len(usual) < FEWEST_SAMPLES:
            return experience
        if unit := value_unit(self._centred(usual), least, self.reach / NEAR, may_shrink=True):
            self.reach = NEAR * unit
        return usual

    def fade(self, gradient: Array, q: Array) -> None:
        """Divides each row of the gradient, in place, by how many reaches away its Q(s, a) is.

        Unlike Huber's loss this never looks at the target, so a rare cost counts in full.
        """
        good = np.sort(q)[int(GOOD * len(q))]
        gradient *= (self.reach / np.maximum(good - q, self.reach))[:, None]

    def _first_reach(
        self, experience: Transitions, good: float, nearest: float, least: float
    ) -> float:
        """Returns a reach if the rewards within it are much smaller than the rest, and else 0."""
        rows = np.arange(0, len(experience), 1 + len(experience) // SAMPLED_ROWS)
        rows[0] = np.abs(experience.reward).argmax()
        sample = experience[rows]
        distances = good - self._values(sample)
        whole = size = max(reward_size(self._centred(sample)), least)
        for _ in range(ROUNDS):
            near = sample[distances <= max(NEAR * size, nearest)]
            if len(near) >= FEWEST_SAMPLES:
                size = max(reward_size(self._centred(near)), least)
        return NEAR * size if OUTGROWN_UNIT * size < whole else 0.0

    def _values(self, steps: Transitions) -> Array:
        q, taken = in_batches(self.q, steps.obs), self.actions.outputs_of(steps.action)
        return np.take_along_axis(q, taken, axis=1).mean(axis=1)

    def _centred(self, steps: Transitions) -> Array:
        return steps.reward - (steps.reward.mean() if self.centre.is_on else 0)
