"""A log as arrays: its decisions in order, episode by episode."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from valueq.compiled import Array
from valueq.machine import require_memory
from valueq.qfunctions import QFunction, in_batches
from valueq.spaces import Spaces
from valueq.transitions import CUT, TERMINATED, Transitions, record_type

# A log with fewer episodes is divided by stretches of rows, of which there are then this many.
FEWEST_EPISODES = 100
FINGERPRINTED_ROWS = 8


@dataclass
class Log:
    """Has a row for each decision. `step` counts from 0 in each episode, and `ended` is CUT or
    TERMINATED on an episode's last row. `name` stands for the episode's name, and `fold` is for
    whoever cross-validates.

    A row's next state is the next row. So one that is CUT serves only as the previous row's.
    """

    spaces: Spaces
    obs: Array
    action: Array
    reward: Array
    legal: Array
    ended: Array
    step: Array
    name: Array
    propensity: Array | None = None
    fold: Array | None = None

    def __len__(self) -> int:
        return len(self.action)

    @cached_property
    def episode(self) -> Array:
        """Each row's episode, counted from 0."""
        return episode_numbers(self.ended)

    @cached_property
    def moves(self) -> Array:
        """The rows that begin a transition."""
        return np.flatnonzero(self.ended != CUT)

    @cached_property
    def successors(self) -> Array:
        """The row that follows each of `moves`. After termination, that is the row itself."""
        return self.moves + (self.ended[self.moves] == 0)

    @cached_property
    def places(self) -> Array:
        """Each row's place, from 0 to 1, in a shuffle of the episodes or stretches.

        It is the same for every seed, so that no run learns from another's held-out episodes.
        """
        units = self.episode
        if self.has_few_episodes():
            units = np.arange(len(self)) * min(FEWEST_EPISODES, len(self)) // len(self)
        count = units[-1] + 1
        return ((np.random.default_rng(0).permutation(count) + 0.5) / count)[units]

    def has_few_episodes(self) -> bool:
        return self.episode[-1] + 1 < FEWEST_EPISODES

    def is_whole(self) -> bool:
        """Returns whether it has whole episodes, and no stretches."""
        return np.array_equal(self.step == 0, np.roll(self.ended != 0, 1))

    def folds(self, count: int) -> Array:
        """Returns which of that many folds each row is in."""
        return (self.places * count).astype(np.int64)

    def discounts(self, gamma: float) -> Array:
        return np.where(self.ended[self.moves] == TERMINATED, 0.0, gamma)

    def transitions(self, gamma: float) -> Transitions:
        moves, successors = self.moves, self.successors
        require_memory("The log", len(moves), 3 * record_type(self.spaces).itemsize)
        block = Transitions.zeros(len(moves), self.spaces)
        block.obs[:] = self.obs[moves]
        block.next_obs[:] = self.obs[successors]
        block.action[:], block.reward[:] = self.action[moves], self.reward[moves]
        block.discount[:], block.next_legal[:] = self.discounts(gamma), self.legal[successors]
        block.ended[:] = np.where(self.ended[successors] == CUT, CUT, self.ended[moves])
        return block

    def best(self, values: Array) -> Array:
        return np.where(self.legal, values, -np.inf).argmax(axis=1)

    def greedy_actions(self, q: QFunction) -> Array:
        return self.best(in_batches(q, self.obs))

    def share(self, low: float, high: float) -> Log:
        """Returns the episodes whose `places` lie from `low` up to `high`."""
        kept = (low <= self.places) & (self.places < high)
        return self.only(kept) if self.has_few_episodes() else self.take(kept)

    def first(self, rows: int) -> Log:
        """Returns about that many rows, in whole episodes or stretches."""
        return (
            self if len(self) <= rows else self.share(0, max(rows / len(self), 1 / FEWEST_EPISODES))
        )

    def only(self, kept: Array) -> Log:
        """Returns the transitions from these rows, which need not be whole episodes."""
        # A stretch needs the row that follows it, and every episode's first state still counts.
        extra = (np.append(False, (kept & (self.ended == 0))[:-1]) | (self.step == 0)) & ~kept
        cut = replace(self, ended=np.where(extra, CUT, self.ended).astype(np.int8))
        return cut.take(kept | extra)

    def take(self, rows: Array) -> Log:
        given: Any = {each.name: getattr(self, each.name) for each in fields(self)}
        return Log(**given | {k: v[rows] for k, v in given.items() if isinstance(v, np.ndarray)})

    def fingerprints(self) -> Array:
        """Returns a number for each row, by which it is known again in another file.

        It depends on the episode's name, the row, and the few before it.
        """
        mixers = np.random.default_rng(0).integers(2**63, size=self.obs.shape[1] + 3) | 1
        rows = self.action * mixers[0] + self.reward.astype(np.float32).view(np.int32) * mixers[1]
        for column, mixer in zip(self.obs.view(np.int32).T, mixers[3:], strict=True):
            rows += column * mixer
        prints = rows.copy()
        for age in range(1, FINGERPRINTED_ROWS):
            prints = prints * mixers[2] + np.roll(rows, age) * (self.step >= age)
        return prints + self.name.view(np.int64)


def episode_numbers(ended: Array) -> Array:
    return np.cumsum(ended != 0) - (ended != 0)


def histories(spaces: Spaces, obs: Array, action: Array, step: Array) -> Array:
    """Returns each row with those before it in its episode, laid out as `History` says."""
    if not spaces.history:
        return obs
    ages, rows = range(spaces.history.length - 1, -1, -1), np.arange(len(obs))
    require_memory("env.history", len(ages), 4 * obs.nbytes)
    seen = [obs[rows - np.minimum(age, step)] for age in ages]
    played = [np.where(step < age, 0, action[(rows - age).clip(0)] + 1) for age in ages[:-1]]
    return np.column_stack([*seen, *played]).astype(np.float32)
