"""Transitions from acting in the environment."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from statistics import fmean
from typing import Any

import gymnasium as gym
import numpy as np

from valueq.clock import Clock
from valueq.envs.copies import Copies, Lockstep
from valueq.envs.instances import Instances
from valueq.envs.making import EnvRecipe
from valueq.envs.source import Source
from valueq.envs.witnesses import Witnesses
from valueq.errors import UsageError
from valueq.settings import Share
from valueq.spaces import Spaces
from valueq.transitions import Actor, Transitions

# These bound a block's memory, and the wait for a progress report or a stop.
LONGEST_BLOCK, LONGEST_BLOCK_SECONDS = 256, 1.0
# With fewer copies, a vector step costs more than stepping each.
NATIVE_FROM = 8


class Rollout(Source):
    """Plays episode after episode, in one copy of the environment or several.

    Blocks lie one after another in `recent`. The `watchers` get them many at a time, so they cost
    next to nothing even when each block is one step.
    """

    plays_episodes = True

    def __init__(
        self,
        instances: Instances,
        recipe: EnvRecipe,
        spaces: Spaces,
        clock: Clock,
        rng: np.random.Generator,
        gamma: Share,
    ) -> None:
        self.clock = clock
        self.clip_rewards = recipe.clip_rewards
        self.instances = instances
        seed = int(rng.integers(2**31))
        with ExitStack() as cleanup:
            self.envs = _copies(instances, recipe, spaces, gamma, seed, cleanup)
            cleanup.callback(self.envs.close)
            self._cleanup = cleanup.pop_all()
        # Whether evaluation needs the one instance that training is using.
        self.lends_its_instance = instances.exclusive and isinstance(self.envs, Lockstep)
        self.witnesses = Witnesses(instances, spaces, seed)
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
        deadline = time.monotonic() + LONGEST_BLOCK_SECONDS if steps > 1 else 0
        while row < first + steps:
            count = envs.step(act, recent, row)
            clock.step += count
            row += count
            if self.stops_at_ends and recent.ended[row - count : row].any():
                break
            if deadline and row > first and time.monotonic() > deadline:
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
        """Shows the watchers the transitions that they have not seen."""
        for watch in self.watchers if self._used else ():
            watch(self.recent[: self._used])
        self._used = 0

    def report(self) -> dict[str, float]:
        self.flush()
        finished, info = self.envs.drain()
        report = {}
        for key, values in info.items():
            numbers = np.array(values, float)
            if len(finite := numbers[np.isfinite(numbers)]):
                report[f"info/{key}"] = float((finite / len(finite)).sum())
        if finished:
            scores, lengths = zip(*finished, strict=True)
            report |= {"train/return": fmean(scores), "train/episode_length": fmean(lengths)}
        return report

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Lets the training instance be displaced, and afterwards replays the episode in progress.

        `envs.continued` then says whether it came out the same.
        """
        state = self.envs.state()
        yield
        self._resume(state)

    def state(self) -> dict[str, Any]:
        envs = self.envs.state()
        self.witnesses.renew(self.envs.recordings(), self.clock.step)
        return {"envs": envs, "witnesses": self.witnesses.recordings}

    def restore(self, state: dict[str, Any]) -> None:
        """Raises UsageError if the environment's rewards have changed."""
        self.witnesses.check(state.get("witnesses", []))
        self._resume(state["envs"])

    def close(self) -> None:
        self._cleanup.close()

    def _resume(self, state: Any) -> None:
        if self.lends_its_instance and isinstance(self.envs, Lockstep):
            self.envs.episodes[0].use(self.instances.first)
        self.envs.restore(state)


def _copies(
    instances: Instances,
    recipe: EnvRecipe,
    spaces: Spaces,
    gamma: float,
    seed: int,
    cleanup: ExitStack,
) -> Copies:
    """Makes the copies in the way that `env.vector` asks for. `cleanup` closes them."""
    count = recipe.num_envs
    if recipe.vector == "subprocess" and (count > 1 or not instances.exclusive):
        from valueq.envs.workers import Workers

        instances.release()
        return Workers(instances.make, count, spaces, gamma, seed, instances.exclusive)
    if instances.exclusive and count > 1:
        raise UsageError(
            f"{recipe.id} allows one live instance, and env.num_envs is {count}. Set "
            "env.num_envs=1 or, if each process may have an instance, env.vector=subprocess."
        )
    if recipe.vector == "native" or (recipe.vector == "auto" and count >= NATIVE_FROM):
        from valueq.envs.native import Native, vector_form

        try:
            vector = vector_form(recipe, instances.first, spaces)
        except UsageError as error:
            if recipe.vector == "native":
                raise UsageError(f"Cannot use env.vector=native. {error} Use sync.") from error
        else:
            cleanup.callback(vector.close)
            if isinstance(vector, gym.vector.SyncVectorEnv):  # It would only step them in turn.
                return Lockstep(vector.envs, spaces, gamma, seed)
            return Native(vector, spaces, gamma, seed)
    others = [cleanup.enter_context(instances.make(copy)) for copy in range(1, count)]
    return Lockstep([instances.first, *others], spaces, gamma, seed)
