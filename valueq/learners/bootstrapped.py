"""Bootstrapped DQN (Osband et al. 2016) with randomized prior networks (Osband et al. 2018)."""

from dataclasses import dataclass

import numpy as np

from valueq.bellman.targets import td_targets
from valueq.compiled import Array
from valueq.errors import UsageError
from valueq.learners.backups import Greedy
from valueq.learners.gradient import GradientQ
from valueq.learners.losses import require_plain
from valueq.settings import NonNegative, Positive, PositiveShare, Size
from valueq.transitions import Transitions
from valueq.values import QFunction, Trainable
from valueq.values.blend import Blend
from valueq.values.readout import Readout

# Slots this far apart share their bootstrap masks.
MASKS = 4096


@dataclass(kw_only=True)
class BootstrappedQ(GradientQ):
    """Each member is a trained network plus `prior_scale` times a fixed random one, and learns
    from its own share `keep` of the data. One member, drawn afresh, plays each episode.

    All members are computed in one pass, as rows of one batch.
    """

    copies: int
    members: Size
    prior_scale: NonNegative
    keep: PositiveShare
    reward_scale: Positive

    STATE = (*GradientQ.STATE, "playing")

    def __post_init__(self) -> None:
        require_plain(self.loss, "An ensemble")
        if not isinstance(self.backup, Greedy):
            raise UsageError("An ensemble takes only the built-in backup. Use algo=dqn for yours.")
        self.double = self.backup.picks == "online"
        super().__post_init__()
        self.prior = self.build_online().noiseless()
        self.nets.append(self.prior)
        self.masks = (self.rng.random((MASKS, self.members)) < self.keep) / self.keep
        self.playing = self.rng.integers(self.members, size=self.copies)
        self._copies = np.arange(self.copies)
        # Summed over members, not averaged, so that each gets the gradient it would get alone.
        self.masks *= self.members

    def build_online(self) -> Trainable:
        return self.net.build(Readout(members=self.members))

    def least_reward(self) -> float:
        return max(self.reward_scale, super().least_reward())

    def learn(self, block: Transitions) -> None:
        for copy in block.copy[block.ended != 0]:
            self.playing[copy] = self.rng.integers(self.members)
        super().learn(block)

    def acting_values(self, obs: Array) -> Array:
        q = self.online.outputs(obs) + self.prior_scale * self.prior.outputs(obs)
        return q.reshape(len(obs), self.members, -1)[self._copies, self.playing]

    def update(self) -> None:
        slots, weights = self.buffer.sample(self.batch_size)
        batch, members = self.replayed(slots), self.members
        next_prior = self.prior_scale * self.prior.outputs(batch.next_obs)
        next_q = picks = self._rows(self.frozen.outputs(batch.next_obs) + next_prior)
        if self.double:
            picks = self._rows(self.online.outputs(batch.next_obs) + next_prior)
        reward, discount, legal, action = (
            np.repeat(column, members, axis=0)
            for column in (batch.reward, batch.discount, batch.next_legal, batch.action)
        )
        targets = td_targets(reward, discount, picks, next_q, legal)
        q = self.online.forward(batch.obs) + self.prior_scale * self.prior.outputs(batch.obs)
        weights = (weights[:, None] * self.masks[slots % MASKS]).ravel()
        loss, gradient, values, errors, priorities = self.loss(
            self._rows(q), action, targets, weights
        )
        by_sample = gradient.reshape(len(slots), -1)
        self.descend(self.online, (loss / members, by_sample, values, errors, priorities))
        self.buffer.reprioritize(slots, np.abs(priorities).reshape(-1, members).mean(axis=1))

    def estimate(self) -> QFunction:
        return Blend([(1.0, self.online.noiseless()), (self.prior_scale, self.prior)])

    def _rows(self, outputs: Array) -> Array:
        return outputs.reshape(len(outputs) * self.members, -1)
