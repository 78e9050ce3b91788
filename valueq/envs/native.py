"""Copies that an environment steps itself, as one Gymnasium vector environment."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from valueq.compiled import Array
from valueq.envs.copies import Copies
from valueq.envs.episode import blank_rows
from valueq.envs.making import EnvRecipe
from valueq.errors import RunError
from valueq.spaces import Spaces
from valueq.transitions import TERMINATED, Actor, Transitions, discounts_by_ending


def can_be_native(recipe: EnvRecipe, spaces: Spaces) -> bool:
    observations = spaces.observations
    return (
        recipe.spec().vector_entry_point is not None
        and not recipe.wrappers
        and isinstance(observations.space, gym.spaces.Box)
        and observations.space.shape == (observations.width,)
        and isinstance(spaces.actions.space, gym.spaces.Discrete)
    )


class Native(Copies):
    """Under next-step autoreset, a copy gives no transition on the turn after it ends."""

    def __init__(self, envs: gym.vector.VectorEnv, spaces: Spaces, gamma: float, seed: int) -> None:
        super().__init__()
        self.envs = envs
        self.mode = AutoresetMode(envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self.obs, self.legal = blank_rows(spaces, envs.num_envs)
        self.scores, self.lengths = np.zeros(envs.num_envs), np.zeros(envs.num_envs, int)
        self.playing = np.ones(envs.num_envs, bool)
        self._actions = spaces.actions.table
        self._discounts = np.array(discounts_by_ending(gamma))
        self._turn = Transitions.zeros(envs.num_envs, spaces)
        self._turn.copy[:] = np.arange(envs.num_envs)
        self._read(*envs.reset(seed=seed))

    def step(self, act: Actor, block: Transitions, row: int) -> int:
        turn, playing = self._turn, self.playing
        turn.obs[:] = self.obs
        turn.action[:] = actions = act(self.obs, self.legal)
        observations, rewards, terminated, truncated, info = self.envs.step(self._actions[actions])
        self._read(observations, info)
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
            masks = info.get("final_info", {}).get("action_mask")
            self._turn.next_legal[ends] = True if masks is None else masks[ends]
        elif self.mode == AutoresetMode.DISABLED:
            observations, info = self.envs.reset(options={"reset_mask": self._turn.ended != 0})
            self.obs[:] = observations
            if "action_mask" in info:
                self.legal[ends] = info["action_mask"][ends]

    def _read(self, observations: Any, info: dict[str, Any]) -> None:
        self.obs[:] = observations
        if "action_mask" in info:
            self.legal[:] = info["action_mask"]

    def state(self) -> dict[str, Any]:
        """Such an environment keeps its state in arrays, and those are saved as they are."""
        bare = self.envs.unwrapped
        arrays = {key: value for key, value in vars(bare).items() if _is_numeric_array(value)}
        own = {
            name: getattr(self, name) for name in ("obs", "legal", "scores", "lengths", "playing")
        }
        return {"arrays": arrays, "generator": bare.np_random.bit_generator.state, "own": own}

    def restore(self, state: dict[str, Any]) -> None:
        bare = self.envs.unwrapped
        bare.np_random.bit_generator.state = state["generator"]
        self.continued = type(bare).__module__.startswith("gymnasium.envs.classic_control")
        if not self.continued:
            self._read(*self.envs.reset())
            return
        vars(bare).update(state["arrays"])
        for name, saved in state["own"].items():
            getattr(self, name)[:] = saved

    def close(self) -> None:
        self.envs.close()


def _is_numeric_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
