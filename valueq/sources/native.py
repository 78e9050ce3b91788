"""Copies that an environment steps itself, as one Gymnasium vector environment."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space, iterate

from valueq.compiled import Array
from valueq.envs import atari, generators
from valueq.envs.making import EnvRecipe
from valueq.envs.wrappers import layers_of, mask_method
from valueq.errors import RunError, UsageError
from valueq.sources.vector import Vector, is_vectorizable
from valueq.spaces import Spaces
from valueq.spaces.description import leaves
from valueq.spaces.masks import MASK_KEY, BadMask, holds_mask
from valueq.spaces.observations import BadObservation
from valueq.spaces.resolution import Precision
from valueq.transitions import Actor, Transitions

# These would make training see what evaluation, on a single environment, would not.
_RESCALING = (gym.vector.VectorObservationWrapper, gym.vector.VectorRewardWrapper,
              gym.wrappers.vector.NormalizeReward)  # fmt: skip


def vector_form(recipe: EnvRecipe, env: gym.Env, spaces: Spaces) -> gym.vector.VectorEnv:
    """Returns the environment's own vector form, or raises UsageError if it differs from `env`."""
    if is_vectorizable(spaces) and (games := atari.vector_form(env, recipe.num_envs)):
        return games
    has_form = recipe.spec().vector_entry_point is not None and is_vectorizable(spaces)
    if not has_form or recipe.wrappers or spaces.wrappers or recipe.spec().namespace == "ALE":
        raise UsageError(
            "It needs an environment with a vector entry point, actions that are no Dict or "
            "Tuple, and no horizon, history or wrappers but those of Atari's defaults."
        )
    vector = recipe.make_native()
    if not isinstance(vector, gym.vector.SyncVectorEnv) and (fault := _difference(vector, env)):
        vector.close()
        raise UsageError(f"The vector form of {recipe.id} {fault}.")
    return vector


def _difference(vector: gym.vector.VectorEnv, env: gym.Env) -> str | None:
    """Returns what would make a vector form teach something else than single copies do."""
    mode = vector.metadata.get("autoreset_mode")
    if (
        _layout(vector.single_observation_space) != _layout(env.observation_space)
        or vector.single_action_space != env.action_space
    ):
        return "has other spaces than a single copy"
    if any(isinstance(layer, _RESCALING) for layer in layers_of(vector)):
        return "has a wrapper that changes observations or rewards"
    if mode is None:
        return 'does not say when it resets, in metadata["autoreset_mode"]'
    if mask_method(vector):
        is_late = AutoresetMode(mode) == AutoresetMode.SAME_STEP
        return "resets before action_masks() can give an episode's last mask" if is_late else None
    if mask_method(env):
        return "lacks a single copy's action_masks()"
    if MASK_KEY in env.reset(seed=0)[1] and MASK_KEY not in vector.reset(seed=0)[1]:
        return f'lacks the info["{MASK_KEY}"] of a single copy'
    return None


def _layout(space: gym.Space) -> list[Any]:
    return [(path, type(leaf), leaf.shape) for path, leaf in leaves(space)]


class Native(Vector):
    """Steps a vector environment under any of Gymnasium's autoreset modes."""

    def __init__(
        self, envs: gym.vector.VectorEnv, spaces: Spaces, gamma: float, seed: int, time_limit: int
    ) -> None:
        self.envs, self.time_limit = envs, time_limit
        self.mode = AutoresetMode(envs.metadata["autoreset_mode"])
        super().__init__(envs.num_envs, spaces, gamma, rests=self.mode == AutoresetMode.NEXT_STEP)
        self._seed, self._turns = seed, 0
        self._ask_masks = mask_method(envs)
        # These keep all their state in arrays, and need no inspecting.
        self._is_plain = type(envs).__module__.startswith("gymnasium.envs.classic_control.")
        self._precision = Precision(spaces.observations)
        self._batch_space = batch_space(spaces.observations.space, envs.num_envs)
        self._started = False

    def step(self, act: Actor, block: Transitions, row: int) -> int:
        try:
            if not self._started:
                self._begin(self._seed)
            return super().step(act, block, row)
        except (BadObservation, BadMask) as error:
            raise RunError(f"in the vector environment, {error}") from None

    def advance(self, actions: Array) -> None:
        self._turns += 1
        try:
            observations, *signals, info = self.envs.step(actions)
        except Exception as error:
            raise RunError(f"the vector environment raised {error!r}") from error
        if self._is_plain:
            self.next_obs[:], self.signals[:] = observations, signals
            return
        self.signals[:] = [*map(np.ravel, signals)]
        self.next_obs[:], self.next_legal[:] = self._newest = self._read(observations, info)
        ends = self.signals[1:].any(axis=0)
        if (self.playing & ~ends & (self.lengths + 1 == self.time_limit)).any():
            raise RunError(
                f"the vector environment ran past the time limit of {self.time_limit:,} steps, "
                "which it is given as max_episode_steps (env.vector=sync does without it)"
            )
        has_reset = ends & (self.mode == AutoresetMode.SAME_STEP)
        self._note(info, self.playing & ~has_reset)
        if has_reset.any():
            if "final_obs" not in info:
                raise RunError('the vector environment reset without an info["final_obs"]')
            self._note(info.get("final_info", {}), ends)
            finals = [*info["final_obs"][ends]]
            self.next_obs[ends] = self.spaces.observations.rows_of(finals)
            self.next_legal[ends] = self._masks_in(info.get("final_info", {}))[ends]
            if holds_mask(self.spaces.observations.space):
                self.next_legal[ends] &= self._flags([each[MASK_KEY] for each in finals])

    def restart(self) -> None:
        ends = self.ended != 0
        if self.mode == AutoresetMode.DISABLED:
            self._newest = self._read(*self.envs.reset(options={"reset_mask": ends}))
        if self.mode != AutoresetMode.NEXT_STEP:
            self.obs[ends], self.legal[ends] = (each[ends] for each in self._newest)

    def _begin(self, seed: int) -> None:
        self._started = True
        generators.seed_all(seed)
        self.obs[:], self.legal[:] = self._read(*self.envs.reset(seed=seed))
        self.check()

    def _read(self, observations: Any, info: dict[str, Any]) -> tuple[Array, Array]:
        """Returns the rows of the copies' observations, and of their legal actions."""
        space, legal = self.spaces.observations.space, self._masks_in(info)
        rows = self.spaces.observations.rows_of(observations)
        if not (self._precision.is_done or self._is_plain):
            for observation in iterate(self._batch_space, observations):
                self._precision.add(observation)
        if self._ask_masks:
            masks, actions = self._ask_masks(), self.spaces.actions
            legal &= self._flags(
                [*map(actions.by_component, masks)] if actions.first is None else masks
            )
        if holds_mask(space):
            legal &= self._flags(observations[MASK_KEY])
        return rows, legal

    def _masks_in(self, info: dict[str, Any]) -> Array:
        """Returns the legal actions of each copy. One that gave no mask may take any."""
        legal = np.ones_like(self.legal)
        if MASK_KEY in info:
            given = np.flatnonzero(info.get(f"_{MASK_KEY}", legal[:, 0]))
            legal[given] = self._flags(np.asarray(info[MASK_KEY])[given])
        return legal

    def _flags(self, masks: Any) -> Array:
        return self.spaces.actions.legal_rows(masks, len(masks))

    def _note(self, info: dict[str, Any], copies: Array) -> None:
        """Keeps the numeric entries of those of `copies` that gave them."""
        for key, values in info.items():
            is_presence = isinstance(key, str) and key.startswith("_") and key[1:] in info
            if _is_numeric_array(values) and values.shape == self.playing.shape and not is_presence:
                self.infos[key] += values[copies & info.get(f"_{key}", True)].tolist()

    def state(self) -> dict[str, Any]:
        """Returns a classic-control environment's arrays. Any other begins new episodes on
        resuming, so for it this returns only the number of turns taken, to seed them with."""
        if not self._is_plain:
            return {"turns": self._turns}
        if not self._started:
            self._begin(self._seed)
        arrays = {key: value for key, value in vars(self.envs).items() if _is_numeric_array(value)}
        generator = self.envs.np_random.bit_generator.state
        return {"arrays": arrays, "generator": generator, "own": self.arrays()}

    def restore(self, state: dict[str, Any]) -> bool:
        self._turns = state.get("turns", 1)
        self._begin((self._seed + self._turns * len(self.obs)) % 2**30)  # ale-py takes 31 bits.
        if not self._is_plain:
            return False
        self.envs.np_random.bit_generator.state = state["generator"]
        vars(self.envs).update(state["arrays"])
        self.load(state["own"])
        return True


def _is_numeric_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
