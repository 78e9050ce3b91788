"""Keeping a learner's networks and loss fitted to the units of the observations and rewards."""

from dataclasses import dataclass

from valueq.clock import Clock
from valueq.errors import UsageError
from valueq.explore.bonuses import Novelty
from valueq.learners.batches import Model
from valueq.learners.centring import Centre
from valueq.learners.losses import Loss
from valueq.learners.runaways import Runaways
from valueq.qfunctions import Trainable
from valueq.replay.ring import Ring
from valueq.rewards import RewardSizes
from valueq.transitions import Transitions

# Scales that follow the data are fitted at least this many times in a run.
FITS_PER_RUN = 20
# After this share of a run, there is too little time left to learn values that were scaled down.
LATE = 0.75
# A few rows show whether any have run away, but scales fitted to so few miss the usual extremes.
WATCHED_ROWS, FITTED_ROWS = 1000, 25_000


@dataclass
class Calibration:
    """A learner calls `fit` once the clock has reached `next_step`, which doubles each time, and
    as soon as the rewards have set more `records` than it has seen.

    A scale that `follows` the data also shrinks, as it should once the wild first steps are gone,
    and it leaves out the `runaways`.
    """

    clock: Clock
    reward_sizes: RewardSizes
    follows: bool
    centre: Centre
    runaways: Runaways
    loss: Loss
    nets: list[Trainable]
    bonus: Novelty | None = None
    model: Model | None = None
    next_step: int = 0
    records: int = 0

    STATE = ("next_step", "records", "centre", "runaways")

    def __post_init__(self) -> None:
        if self.centre.is_on and self.loss.readout.support:
            raise UsageError(
                "loss=categorical fits its own support. Set algo.centre_rewards=false."
            )

    @property
    def has_begun(self) -> bool:
        """Whether the networks have scales, and with them something to keep."""
        return self.next_step > 0

    def is_due(self) -> bool:
        return self.clock.step >= self.next_step or self.reward_sizes.records.item() > self.records

    def fit(self, experience: Transitions, ring: Ring | None = None) -> None:
        """Takes the `ring` that the experience is from, unless all of it is new."""
        least_reward, step = self.bonus.size() if self.bonus else 0.0, self.clock.step
        period, usual = self.clock.steps // FITS_PER_RUN, experience
        if self.follows and self.has_begun:
            rows = FITTED_ROWS if self.runaways.reach else WATCHED_ROWS
            newest = ring.newest(max(period, 1), rows) if ring else experience
            usual = self.runaways.usual(experience, newest, least_reward)
        centred = self.centre.fit(usual)
        for net in self.nets:
            network = getattr(net.noiseless(), "network", None) if self.runaways.reach else None
            if network and step < LATE * self.clock.steps:
                network.scale_down(centred.reward, least_reward)
            net.calibrate(centred, least_reward, self.follows)
        trained = self.nets if self.has_begun else []
        self.loss.calibrate(self.reward_sizes, least_reward, trained, experience.obs)
        if self.model:
            self.model.calibrate(experience)
        if step >= self.next_step:
            longest = period if self.follows or self.centre.is_on else step
            self.next_step = step + min(step, longest)
        self.records = self.reward_sizes.records.item()
