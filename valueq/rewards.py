"""The size of the rewards seen so far, which makes default settings independent of their unit."""

import functools

import numpy as np

from valueq.compiled import Array, kernel_in_place

# How many times a small, frequent reward an unseen one may be, before evidence lowers that.
HEADROOM, PRIOR_EVIDENCE = 3000.0, 5.0

_STEPS, _NONZERO, _GAINS, _COSTS, _LOWEST, _HIGHEST = range(6)
_SMALLEST, _FREE_STEPS, _EVIDENCE, _RECORD_GAIN, _RECORD_COST = range(6, 11)


class RewardSizes:
    """The trainer passes every block to `observe(rewards, ended)` before the learner gets it.

    Every figure is proportional to the rewards. Until one is not 0, `typical` and `prize` are 1.
    """

    STATE = ("totals", "records")

    def __init__(self) -> None:
        self.totals = np.zeros(11)
        # How many gains or costs have been over twice the last that counted. It has no axes.
        self.records = np.zeros((), np.int64)
        self.observe = functools.partial(_observe, self.totals, self.records.reshape(1))

    @property
    def lowest(self) -> float:
        """The lowest reward, or 0 if none was negative."""
        return self.totals.item(_LOWEST)

    @property
    def highest(self) -> float:
        """The highest reward, or 0 if none was positive."""
        return self.totals.item(_HIGHEST)

    @property
    def mean_gain(self) -> float:
        """The mean over all steps of the reward's positive part."""
        return self._per_step(_GAINS)

    @property
    def mean_cost(self) -> float:
        """The mean over all steps of the reward's negative part, as a positive number."""
        return self._per_step(_COSTS)

    @property
    def typical(self) -> float:
        """The mean size of the rewards that were not 0."""
        item = self.totals.item
        return (item(_GAINS) + item(_COSTS)) / item(_NONZERO) if self.records else 1.0

    @property
    def prize(self) -> float:
        """The size of reward that is worth exploring for.

        Where some steps pay nothing and others a little, that little may be a toll or a lure on the
        way to far more, as in Deep Sea and RiverSwim. Every step before it first came, every gain
        and every larger cost is evidence that it is simply what this task pays.
        """
        item = self.totals.item
        hidden = HEADROOM * item(_SMALLEST) / (PRIOR_EVIDENCE + item(_EVIDENCE))
        return max(self.typical, hidden if item(_FREE_STEPS) else 0.0)

    def _per_step(self, total: int) -> float:
        return self.totals.item(total) / max(self.totals.item(_STEPS), 1)


@kernel_in_place
def _observe(totals: Array, records: Array, rewards: Array, ended: Array) -> None:
    for row in range(len(rewards)):
        reward, size = rewards[row], abs(rewards[row])
        record = _RECORD_GAIN if reward > 0 else _RECORD_COST
        if size > 2 * totals[record]:
            totals[record] = size
            records[0] += 1
        totals[_LOWEST] = min(totals[_LOWEST], reward)
        totals[_HIGHEST] = max(totals[_HIGHEST], reward)
        totals[_STEPS] += 1
        totals[_NONZERO] += size > 0
        totals[_GAINS if reward > 0 else _COSTS] += size
        if not ended[row]:
            totals[_FREE_STEPS] += size == 0
            totals[_EVIDENCE] += reward > 0 or size > totals[_SMALLEST] or not totals[_SMALLEST]
            if size and not 0 < totals[_SMALLEST] <= size:
                totals[_SMALLEST] = size
