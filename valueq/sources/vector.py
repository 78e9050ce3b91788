"""Copies that all step in one call, and the transitions that their outcomes make."""

from abc import abstractmethod
from functools import partial
from typing import Any

import numpy as np

from valueq.compiled import Array, entry_point, kernel_in_place
from valueq.envs.episode import blank_rows
from valueq.errors import RunError
from valueq.sources.copies import Copies
from valueq.spaces import Spaces
from valueq.transitions import CUT, TERMINATED, Actor, Transitions


def is_vectorizable(spaces: Spaces) -> bool:
    """Returns whether the copies' actions fit in an array, and the rows hold only observations."""
    return spaces.actions.space.shape is not None and not (spaces.history or spaces.single.horizon)


class Vector(Copies):
    """A subclass steps the copies in `advance`, and begins their next episodes in `restart`.

    With a `limit`, episodes are cut at that length. A copy that `rests` gives no transition on the
    turn after it ends.
    """

    ARRAYS: tuple[str, ...] = ("obs", "legal", "scores", "lengths", "playing")

    def __init__(
        self, count: int, spaces: Spaces, gamma: float, limit: int = 0, rests: bool = False
    ) -> None:
        super().__init__()
        self.spaces = spaces
        self.obs, self.legal = blank_rows(spaces, count)
        self.next_obs, self.next_legal = blank_rows(spaces, count)
        self.signals = np.zeros((3, count))  # The rewards, and the two flags.
        self.scores, self.lengths = np.zeros(count), np.zeros(count, np.int64)
        self.playing, self.ended = np.ones(count, bool), np.zeros(count, np.int8)
        self._choices = np.zeros((count, *spaces.actions.shape), np.int64)
        self._ends = np.zeros((count, 2))  # The return and length of each episode that just ended.
        self._rules = float(gamma), limit, rests
        self._block: Transitions | None = None
        classes, heads = spaces.single.classes, spaces.actions.heads
        self._check = partial(_check, spaces.single.columns(self.obs), classes, self.legal, heads)

    @abstractmethod
    def advance(self, actions: Array) -> None:
        """Takes the environment's actions, and fills `next_obs`, `next_legal` and `signals`."""

    @abstractmethod
    def restart(self) -> None:
        """Rewrites `obs` and `legal` for the copies that have `ended`."""

    def step(self, act: Actor, block: Transitions, row: int) -> int:
        if block is not self._block:
            self._bind(block)
        self._choices[:] = act(self.obs, self.legal)
        self.advance(self.spaces.actions.decode_all(self._choices))
        rows, ends = self._record(row)
        self._check(self.ended)
        if ends:
            self.finished += self._ends[:ends].tolist()
            self.restart()
            self.check()
        return rows

    def check(self) -> None:
        """Raises RunError unless the learner can act on `obs` and `legal`."""
        self._check((~self.playing).view(np.int8))

    def arrays(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.ARRAYS}

    def load(self, arrays: dict[str, Any]) -> None:
        for name in self.ARRAYS:
            getattr(self, name)[:] = arrays[name]

    def _bind(self, block: Transitions) -> None:
        fixed = (
            *(block.obs, block.action.reshape(len(block), -1), block.reward, block.discount),
            *(block.next_obs, block.next_legal, block.ended, block.env_index),
            *(self.obs, self.legal, self._choices.reshape(len(self.obs), -1), self.next_obs),
            *(self.next_legal, self.signals, self.scores, self.lengths, self.playing, self.ended),
            *(self._ends, *self._rules),
        )
        self._block, self._record = block, partial(entry_point(_record, *fixed, 0), *fixed)


@kernel_in_place
def _record(
    to_obs: Array, to_action: Array, to_reward: Array, to_discount: Array, to_next_obs: Array,
    to_next_legal: Array, to_ended: Array, to_env_index: Array, obs: Array, legal: Array,
    choices: Array, next_obs: Array, next_legal: Array, signals: Array, scores: Array,
    lengths: Array, playing: Array, ended: Array, ends: Array, gamma: float, limit: int,
    rests: bool, first: int,
) -> tuple[int, int]:  # fmt: skip
    """Writes transitions into a block's fields from the row `first` on, and moves `obs` on.

    Returns the number of transitions, and of episodes that ended.
    """
    row, finished = first, 0
    for copy in range(len(obs)):
        reward, ended[copy] = signals[0, copy], 0
        if playing[copy]:
            if not np.isfinite(reward):
                raise RunError("a reward is NaN or infinite")
            scores[copy] += reward
            lengths[copy] += 1
            is_cut = signals[2, copy] or lengths[copy] == limit
            ended[copy] = TERMINATED if signals[1, copy] else CUT if is_cut else 0
            to_reward[row], to_discount[row] = reward, 0.0 if signals[1, copy] else gamma
            to_ended[row], to_env_index[row] = ended[copy], copy
            for at in range(choices.shape[1]):
                to_action[row, at] = choices[copy, at]
            for at in range(obs.shape[1]):
                to_obs[row, at], to_next_obs[row, at] = obs[copy, at], next_obs[copy, at]
            for at in range(legal.shape[1]):
                to_next_legal[row, at] = next_legal[copy, at]
            row += 1
        for at in range(obs.shape[1]):
            obs[copy, at] = next_obs[copy, at]
        for at in range(legal.shape[1]):
            legal[copy, at] = next_legal[copy, at]
        if ended[copy]:
            ends[finished, 0], ends[finished, 1] = scores[copy], lengths[copy]
            finished, scores[copy], lengths[copy] = finished + 1, 0.0, 0
        playing[copy] = not (rests and ended[copy])
    return row - first, finished


@kernel_in_place
def _check(columns: Array, classes: Array, legal: Array, heads: Array, ended: Array) -> None:
    """Raises RunError for a bad observation, or a copy that has not `ended` but cannot act."""
    for copy in range(len(columns)):
        for at in range(len(classes)):
            value = columns[copy, at]
            if not np.isfinite(value):
                raise RunError("an observation is NaN or infinite")
            if classes[at] and not (0 <= value < classes[at] and value == int(value)):
                raise RunError("an observation is outside the observation_space")
        for head in range(0 if ended[copy] else len(heads) - 1):
            action = heads[head]
            while action < heads[head + 1] and not legal[copy, action]:
                action += 1
            if action == heads[head + 1]:
                raise RunError("an action mask allows no action, though the episode has not ended")
