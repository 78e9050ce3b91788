"""A finite MDP as a Gymnasium environment, and the MDP behind an environment."""

import logging
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from valueq.bellman.dithering import draw
from valueq.envs import transition_table
from valueq.envs.wrappers import layers_of, wrappers_of
from valueq.errors import UsageError
from valueq.mdp.finite import FiniteMDP
from valueq.mdp.npz import FirstAxis
from valueq.mdp.npz import read as read_npz
from valueq.settings import checked

log = logging.getLogger("valueq")


class FiniteEnv(gym.Env):
    """Steps an MDP. It shows the state's number or, with `coordinates`, its row and column."""

    def __init__(
        self, mdp: FiniteMDP, time_limit: int | None = None, coordinates: bool = False
    ) -> None:
        self.mdp = mdp
        self.time_limit = time_limit
        self.action_space = gym.spaces.Discrete(mdp.actions)
        self.observation_space = gym.spaces.Discrete(mdp.states)
        self._columns = 0
        if coordinates and mdp.grid:
            self._columns = mdp.grid[1]
            self.observation_space = gym.spaces.Box(0, np.array(mdp.grid) - 1, dtype=np.int64)
        self._actions = mdp.actions
        self._start = np.cumsum(mdp.start)
        self._masks = None if mdp.legal.all() else mdp.legal.astype(np.int8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        share = self.np_random.random() * self._start[-1]
        self.state, self.time = int(self._start.searchsorted(share, "right")), 0
        return self._observe()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        mdp, state = self.mdp, self.state
        if not (0 <= action < self._actions and mdp.legal[state, action]):
            raise ValueError(f"action {action} is not legal in state {state}")
        pair = state * self._actions + action
        outcome, end = mdp.first.item(pair), mdp.first.item(pair + 1)
        if end - outcome > 1:
            outcome += draw(mdp.probability[outcome:end], self.np_random.random())
        by_outcome = mdp.outcome_rewards
        reward = mdp.rewards.item(pair) if by_outcome is None else by_outcome.item(outcome)
        if mdp.reward_noise is not None:
            reward += mdp.reward_noise.item(pair) * self.np_random.standard_normal()
        self.state = mdp.successor.item(outcome)
        self.time += 1
        observation, info = self._observe()
        return observation, reward, mdp.ends.item(outcome), self.time == self.time_limit, info

    def _observe(self) -> tuple[Any, dict]:
        info = {} if self._masks is None else {"action_mask": self._masks[self.state].copy()}
        return np.array(divmod(self.state, self._columns)) if self._columns else self.state, info


def npz(path: str, first_axis: FirstAxis | None = None) -> FiniteEnv:
    return FiniteEnv(read_npz(path, checked("env.kwargs.first_axis", first_axis, FirstAxis | None)))


def model_of(env: gym.Env) -> FiniteMDP:
    """Returns the MDP behind an environment, or raises UsageError with the reason why not.

    Checking a table `P` resets and steps the environment, so no episode may be in progress.
    """
    if hiding := wrappers_of(env):
        raise UsageError(f"The wrapper {type(hiding[0]).__name__} hides any transition table.")
    *wrappers, env = layers_of(env)
    limits = [getattr(wrapper, "_max_episode_steps", None) for wrapper in wrappers]
    limits.append(env.time_limit if isinstance(env, FiniteEnv) else None)
    time_limit = min(filter(None, limits), default=None)
    if isinstance(env, FiniteEnv):
        if (type(env).step, type(env).reset) != (FiniteEnv.step, FiniteEnv.reset):
            raise UsageError(
                f"{type(env).__name__} has a step or reset that its MDP does not show."
            )
        return replace(env.mdp, time_limit=time_limit)
    spaces = env.observation_space, env.action_space
    if not (hasattr(env, "P") and all(isinstance(each, gym.spaces.Discrete) for each in spaces)):
        raise UsageError("This environment has no transition table P.")
    try:
        return transition_table.read(env, time_limit)
    except UsageError as error:
        log.warning("The environment's P is not used, so there are no exact figures. %s", error)
        raise
