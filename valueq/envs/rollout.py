"""Transitions from acting in the environment."""

from collections.abc import Callable
from statistics import fmean

import gymnasium as gym
import numpy as np

from valueq.clock import Clock
from valueq.envs.copies import Copies, Lockstep
from valueq.envs.making import EnvRecipe
from valueq.envs.source import Source
from valueq.errors import UsageError
from valueq.settings import Share
from valueq.spaces import Spaces
from valueq.transitions import Actor, Transitions

# Bounds a block's memory, and the wait for a progress report or a stop.
LONGEST_BLOCK = 256
# With fewer copies, a vector step costs more than stepping each.
NATIVE_FROM = 8


class Rollout(Source):
    """Plays episode after episode, in one copy of the environment or several.

    Blocks lie one after another in `recent`. The `watchers` get them many at a time, so they cost
    next to nothing even when each block is one step.
    """

    plays_episodes = True
    STATE = ("envs",)

    def __init__(
        self,
        env: gym.Env,
        recipe: EnvRecipe,
        spaces: Spaces,
        clock: Clock,
        rng: np.random.Generator,
        gamma: Share,
    ) -> None:
        self.clock = clock
        self.clip_rewards = recipe.clip_rewards
        self.envs: Copies = _copies(env, recipe, spaces, gamma, int(rng.integers(2**31)))
        self.watchers: list[Callable[[Transitions], None]] = []
        self.recent = Transitions.zeros(max(LONGEST_BLOCK, 32 * recipe.num_envs), spaces)
        self._room = len(self.recent) - recipe.num_envs + 1
        self._blocks: dict[tuple[int, int], Transitions] = {}
        self._used = 0

    def collect(self, act: Actor, steps: int) -> Transitions:
        if self._used + steps > self._room:
            self.flush()
            steps = min(steps, self._room)
        clock, envs, recent = self.clock, self.envs, self.recent
        first = row = self._used
        while row < first + steps:
            count = envs.step(act, recent, row)
            clock.step += count
            row += count
            if self.stops_at_ends and recent.ended[row - count : row].any():
                break
        self._used = row
        if (block := self._blocks.get((first, row))) is None:
            block = self._view(first, row)
        if self.clip_rewards:
            np.clip(block.reward, -1, 1, out=block.reward)
        return block

    def _view(self, first: int, end: int) -> Transitions:
        if len(self._blocks) > 4 * LONGEST_BLOCK:
            self._blocks.clear()
        self._blocks[first, end] = self.recent[first:end]
        return self._blocks[first, end]

    def flush(self) -> None:
        for watch in self.watchers if self._used else ():
            watch(self.recent[: self._used])
        self._used = 0

    def report(self) -> dict[str, float]:
        self.flush()
        finished, info = self.envs.drain()
        report = {f"info/{key}": fmean(values) for key, values in info.items()}
        if finished:
            scores, lengths = zip(*finished, strict=True)
            report |= {"train/return": fmean(scores), "train/episode_length": fmean(lengths)}
        return report

    def close(self) -> None:
        self.envs.close()


def _copies(env: gym.Env, recipe: EnvRecipe, spaces: Spaces, gamma: float, seed: int) -> Copies:
    if recipe.vector == "subprocess":
        from valueq.envs.workers import Workers

        return Workers(recipe, spaces, gamma, seed)
    if recipe.vector == "native" or (recipe.vector == "auto" and recipe.num_envs >= NATIVE_FROM):
        from valueq.envs.native import Native, can_be_native

        if can_be_native(recipe, spaces):
            return Native(recipe.make_native(), spaces, gamma, seed)
        if recipe.vector == "native":
            raise UsageError(
                "env.vector=native needs an environment with a vector entry point, flat Box "
                "observations, Discrete actions, and no wrappers or horizon. Use env.vector=sync."
            )
    others = [recipe.make() for _ in range(1, recipe.num_envs)]
    return Lockstep([env, *others], spaces, gamma, seed)
