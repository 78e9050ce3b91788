"""Copies that an environment steps itself, as one Gymnasium vector environment."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from valueq.compiled import Array
from valueq.envs import generators
from valueq.envs.episode import blank_rows
from valueq.envs.making import EnvRecipe
from valueq.envs.wrappers import layers_of, mask_method
from valueq.errors import RunError, UsageError
from valueq.sources.copies import Copies
from valueq.spaces import Spaces
from valueq.spaces.masks import MASK_KEY, BadMask
from valueq.spaces.resolution import Precision
from valueq.transitions import TERMINATED, Actor, Transitions, discounts_by_ending

# These would make training see what evaluation, on a single environment, would not.
_RESCALING = (gym.vector.VectorObservationWrapper, gym.vector.VectorRewardWrapper,
              gym.wrappers.vector.NormalizeReward)  # fmt: skip


def vector_form(recipe: EnvRecipe, env: gym.Env, spaces: Spaces) -> gym.vector.VectorEnv:
    """Returns the environment's own vector form, or raises UsageError if it differs from `env`."""
    observations = spaces.observations
    if not (
        recipe.spec().vector_entry_point is not None
        and not (recipe.wrappers or spaces.wrappers)
        and isinstance(observations.space, gym.spaces.Box)
        and observations.space.shape == (observations.width,)
        and spaces.actions.first is not None
    ):
        raise UsageError(
            "It needs an environment with a vector entry point, flat Box observations, Discrete "
            "actions, and no wrappers, horizon, history or factored heads."
        )
    vector = recipe.make_native()
    if isinstance(vector, gym.vector.SyncVectorEnv) or (
        vector.single_observation_space.shape == observations.space.shape
        and vector.single_action_space == spaces.actions.space
        and (mask_method(vector) or not mask_method(env))
        and not any(isinstance(layer, _RESCALING) for layer in layers_of(vector))
    ):
        return vector
    vector.close()
    raise UsageError(
        f"The vector form of {recipe.id} has other spaces than a single copy, lacks its "
        "action_masks(), or has a wrapper that changes observations or rewards."
    )


class Native(Copies):
    """Steps a vector environment under any of Gymnasium's autoreset modes.

    Under next-step autoreset, a copy gives no transition on the turn after it ends.
    """

    def __init__(self, envs: gym.vector.VectorEnv, spaces: Spaces, gamma: float, seed: int) -> None:
        super().__init__()
        self.envs = envs
        self.mode = AutoresetMode(envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self.obs, self.legal = blank_rows(spaces, envs.num_envs)
        self.scores, self.lengths = np.zeros(envs.num_envs), np.zeros(envs.num_envs, int)
        self.playing = np.ones(envs.num_envs, bool)
        self._actions = spaces.actions.components.values.astype(spaces.actions.space.dtype)
        self._discounts = np.array(discounts_by_ending(gamma))
        self._turn = Transitions.zeros(envs.num_envs, spaces)
        self._turn.env_index[:] = np.arange(envs.num_envs)
        self._spaces = spaces
        self._seed, self._turns = seed, 0
        self._ask_masks = mask_method(envs)
        # These keep all their state in arrays, and need no inspecting.
        self._is_plain = type(envs).__module__.startswith("gymnasium.envs.classic_control.")
        self._precision = Precision(spaces.observations)
        self._started = False

    def step(self, act: Actor, block: Transitions, row: int) -> int:
        if not self._started:
            self._begin(self._seed)
        turn, playing = self._turn, self.playing
        self._turns += 1
        turn.obs[:] = self.obs
        turn.action[:] = actions = act(self.obs, self.legal)
        try:
            observations, *signals, info = self.envs.step(self._actions[actions])
        except Exception as error:
            raise RunError(f"the vector environment raised {error!r}") from error
        rewards, terminated, truncated = signals if self._is_plain else map(np.ravel, signals)
        self._read(observations, info)
        if info:
            self._note(info)
        turn.reward[:], turn.next_obs[:], turn.next_legal[:] = rewards, self.obs, self.legal
        turn.ended[:] = ended = np.where(terminated, TERMINATED, truncated)
        turn.discount[:] = self._discounts[ended]
        self.scores += rewards
        self.lengths += playing
        ends = ended.nonzero()[0]
        if len(ends):
            self._end_episodes(ends, info)
        if not np.isfinite(turn.reward.sum() + turn.next_obs.sum(dtype=float)):
            which = "a reward" if np.isfinite(turn.next_obs).all() else "an observation"
            raise RunError(f"{which} of the vector environment is NaN or infinite")
        if not self._is_plain and not self.legal[ended == 0].any(axis=1).all():
            raise RunError("an action mask allows no action, though the episode has not ended")
        rows = turn.bytes.compress(playing, axis=0)
        block.bytes[row : row + len(rows)] = rows
        if self.mode == AutoresetMode.NEXT_STEP:
            np.equal(ended, 0, out=playing)
        return len(rows)

    def _end_episodes(self, ends: Array, info: dict[str, Any]) -> None:
        self.finished += zip(self.scores[ends].tolist(), self.lengths[ends].tolist(), strict=True)
        self.scores[ends] = self.lengths[ends] = 0
        if self.mode == AutoresetMode.SAME_STEP:
            self._turn.next_obs[ends] = np.stack(info["final_obs"][ends])
            self._turn.next_legal[ends] = self._masks_in(info.get("final_info", {}))[ends]
        elif self.mode == AutoresetMode.DISABLED:
            legal = self.legal.copy()
            self._read(*self.envs.reset(options={"reset_mask": self._turn.ended != 0}))
            self.legal[self._turn.ended == 0] = legal[self._turn.ended == 0]

    def _begin(self, seed: int) -> None:
        self._started = True
        generators.seed_all(seed)
        self._read(*self.envs.reset(seed=seed))

    def _read(self, observations: Any, info: dict[str, Any]) -> None:
        self.obs[:] = observations
        if self._is_plain:
            return
        if not self._precision.is_done:
            for observation in observations:
                self._precision.add(observation)
        self.legal[:] = self._masks_in(info)
        if self._ask_masks:
            self.legal &= self._flags(self._ask_masks())

    def _masks_in(self, info: dict[str, Any]) -> Array:
        """Returns the legal actions of each copy. One that gave no mask may take any."""
        legal = np.ones_like(self.legal)
        if MASK_KEY in info:
            given = np.flatnonzero(info.get(f"_{MASK_KEY}", legal[:, 0]))
            legal[given] = self._flags(np.asarray(info[MASK_KEY])[given])
        return legal

    def _flags(self, masks: Any) -> Array:
        """Returns a row of bools for each mask, or raises RunError for a malformed one."""
        actions = self._spaces.actions
        is_table = _is_numeric_array(masks) and masks.shape[1:] == (actions.count,)
        if is_table and ((masks == 0) | (masks == 1)).all():
            return masks != 0
        try:
            return np.array([actions.legal(mask) for mask in masks]).reshape(-1, actions.count)
        except BadMask as error:
            raise RunError(f"in the vector environment, {error}") from None

    def _note(self, info: dict[str, Any]) -> None:
        """Keeps the numeric entries of the copies that took a step and gave them."""
        for key, values in info.items():
            is_presence = isinstance(key, str) and key.startswith("_") and key[1:] in info
            if _is_numeric_array(values) and values.shape == self.playing.shape and not is_presence:
                self.infos[key] += values[self.playing & info.get(f"_{key}", True)].tolist()

    def state(self) -> dict[str, Any]:
        """Returns a classic-control environment's arrays. Any other begins new episodes on
        resuming, so for it this returns only the number of turns taken, to seed them with."""
        if not self._is_plain:
            return {"turns": self._turns}
        if not self._started:
            self._begin(self._seed)
        arrays = {key: value for key, value in vars(self.envs).items() if _is_numeric_array(value)}
        names = ("obs", "legal", "scores", "lengths", "playing")
        own = {name: getattr(self, name) for name in names}
        return {"arrays": arrays, "generator": self.envs.np_random.bit_generator.state, "own": own}

    def restore(self, state: dict[str, Any]) -> bool:
        self._turns = state.get("turns", 1)
        self._begin(self._seed + self._turns * len(self.obs))
        if not self._is_plain:
            return False
        self.envs.np_random.bit_generator.state = state["generator"]
        vars(self.envs).update(state["arrays"])
        for name, saved in state["own"].items():
            getattr(self, name)[:] = saved
        return True


def _is_numeric_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
