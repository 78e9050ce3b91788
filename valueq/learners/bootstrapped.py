"""Bootstrapped DQN (Osband et al. 2016) with randomized prior networks (Osband et al. 2018).

It is DQN's own update, on batches that hold each transition once for every member.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from valueq.compiled import Array
from valueq.learners import Learner, batches
from valueq.learners.dqn import GradientQ, Networks
from valueq.learners.losses import require_plain
from valueq.qfunctions import Saved, Trainable
from valueq.qfunctions.blend import Blend
from valueq.qfunctions.readout import Readout
from valueq.replay import Replay
from valueq.rewards import RewardSizes
from valueq.settings import NonNegative, Positive, PositiveShare, Size
from valueq.transitions import Transitions

# Slots this far apart share their bootstrap masks.
MASKS = 4096


@dataclass
class Ensemble:
    """Members that are each a trained network plus `prior_scale` times a fixed random one.

    It takes each observation `members` times in a row, and gives each member's values in turn.
    """

    trained: Trainable
    prior: Trainable
    members: int
    prior_scale: float
    reward_scale: float | Literal["auto"]
    reward_sizes: RewardSizes

    STATE = ("trained", "prior")

    def side_by_side(self, obs: Array) -> Array:
        """Returns every member's values, with shape (observation, member, action)."""
        q = self.trained.outputs(obs) + self.prior_scale * self.prior.outputs(obs)
        return q.reshape(len(obs), self.members, -1)

    def outputs(self, obs: Array) -> Array:
        return self.side_by_side(obs[:: self.members]).reshape(len(obs), -1)

    values = outputs

    def forward(self, obs: Array) -> Array:
        distinct = obs[:: self.members]
        q = self.trained.forward(distinct) + self.prior_scale * self.prior.outputs(distinct)
        return q.reshape(len(obs), -1)

    def backward(self, gradient: Array) -> None:
        # The loss is a mean over the members, and each should get the gradient it would get alone.
        by_observation = gradient.reshape(len(gradient) // self.members, -1)
        self.trained.backward(self.members * by_observation)

    def apply_gradient(self, lr: float, max_norm: float | None = None) -> None:
        self.trained.apply_gradient(lr, max_norm)

    def copy(self) -> Self:
        return replace(self, trained=self.trained.copy())

    def move_towards(self, other: Self, share: float) -> None:
        self.trained.move_towards(other.trained, share)

    def calibrate(
        self, experience: Transitions, least_reward: float = 0.0, may_shrink: bool = False
    ) -> None:
        sizes, expected = self.reward_sizes, self.reward_scale
        if isinstance(expected, str):
            expected = sizes.prize if sizes.records else 0.0
        for net in (self.trained, self.prior):
            net.calibrate(experience, max(least_reward, expected), may_shrink)

    def noiseless(self) -> Any:
        return Blend([(1.0, self.trained.noiseless()), (self.prior_scale, self.prior)])

    def saved(self) -> Saved:
        return self.noiseless().saved()


@dataclass
class Players:
    """The member of the ensemble that plays the present episode, in each environment."""

    ensemble: Ensemble
    playing: Array

    def values(self, obs: Array) -> Array:
        return self.ensemble.side_by_side(obs)[np.arange(len(obs)), self.playing]


class MaskedReplay(Replay):
    """Draws slots from `buffer`, and weighs each for every member by its bootstrap mask."""

    def __init__(self, buffer: Replay, masks: Array) -> None:
        self.buffer = buffer
        self.ring = buffer.ring
        self.masks = masks

    def sample(self, count: int) -> tuple[Array, Array]:
        slots, weights = self.buffer.sample(count)
        return slots, (weights[:, None] * self.masks[slots % MASKS]).ravel()

    def reprioritize(self, slots: Array, priorities: Array) -> None:
        if self.buffer.reprioritize:
            self.buffer.reprioritize(slots, np.abs(priorities).reshape(len(slots), -1).mean(axis=1))


@dataclass(kw_only=True)
class BootstrappedQ(GradientQ):
    """Each member learns from its own share `keep` of the data. One, drawn afresh, plays each
    episode."""

    copies: int
    members: Size
    prior_scale: NonNegative
    keep: PositiveShare
    reward_scale: Positive | Literal["auto"]

    STATE = (*GradientQ.STATE, "playing")
    wants_episode_ends = True  # That is when another member takes over.

    def __post_init__(self) -> None:
        require_plain(self.loss, "An ensemble")
        masks = (self.rng.random((MASKS, self.members)) < self.keep) / self.keep
        self.buffer = MaskedReplay(self.buffer, masks)
        self.playing = self.rng.integers(self.members, size=self.copies)
        super().__post_init__()

    start_from = Learner.start_from  # Members that all began alike would not explore.

    def build_networks(self) -> tuple[list[Networks], Any]:
        trained, prior = (self.net.build(Readout(members=self.members)) for _ in range(2))
        scales = self.prior_scale, self.reward_scale, self.reward_sizes
        online = Ensemble(trained, prior.noiseless(), self.members, *scales)
        frozen = online.copy() if self.target else online
        return [Networks(online, frozen, online)], Players(online, self.playing)

    def build_reader(self) -> batches.Reader:
        once = super().build_reader()
        batch = Transitions.zeros(self.batch_size * self.members, self.spaces)
        by_member = batch.bytes.reshape(self.batch_size, self.members, -1)

        def read(slots: Array) -> Transitions:
            by_member[:] = once(slots).bytes[:, None]
            return batch

        return read

    def learn(self, block: Transitions) -> None:
        for env_index in block.env_index[block.ended != 0]:
            self.playing[env_index] = self.rng.integers(self.members)
        super().learn(block)
