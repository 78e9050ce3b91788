"""A greedy policy, in the environment's own terms."""

import threading
from typing import Any

import numpy as np

from valueq.bellman.targets import NO_ACTION, best_action
from valueq.compiled import Array
from valueq.spaces import Spaces
from valueq.values import QFunction


class Policy:
    """Safe to call from several threads."""

    def __init__(self, spaces: Spaces, q: QFunction) -> None:
        self.spaces = spaces
        self.q = q
        self._obs = spaces.observations.zeros(1)
        self._row = self._obs[0]
        self._all_legal = np.ones(spaces.actions.count, np.bool_)
        self._lock = threading.Lock()

    def q_values(self, obs: Any, step: int = 0) -> Array:
        """One value per action, in the environment's units, for an observation as it gives it.

        `step` is the time within the episode, which only a finite-horizon policy depends on.
        """
        observations = self.spaces.observations
        with self._lock:
            observations.write(obs, self._row)
            if observations.horizon:
                if step not in range(observations.horizon):
                    raise ValueError(f"step must be from 0 to {observations.horizon - 1}: {step}")
                observations.columns(self._row)[-1] = step
            return self.q.values(self._obs)[0]

    def act(self, obs: Any, mask: Any = None, step: int = 0) -> Any:
        """The best action that `mask` allows, as the environment accepts it."""
        legal = self._all_legal
        if mask is not None:
            legal = np.empty_like(legal)
            self.spaces.actions.write_mask(mask, legal)
        index = best_action(self.q_values(obs, step), legal)
        if index == NO_ACTION:
            raise ValueError("the action mask allows no action")
        return self.spaces.actions.decode(index)
