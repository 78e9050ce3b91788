"""A greedy policy, in the environment's own terms."""

import threading
from typing import Any

import numpy as np

from valueq.bellman.targets import NO_ACTION, best_action
from valueq.compiled import Array
from valueq.qfunctions import QFunction
from valueq.spaces import Spaces
from valueq.spaces.actions import MASK_KEY, holds_mask


class Policy:
    """Acts greedily on a Q-function. Its methods may be called from several threads."""

    def __init__(self, spaces: Spaces, q: QFunction) -> None:
        self.spaces = spaces
        self.q = q
        self._obs = spaces.observations.zeros(1)
        self._row = self._obs[0]
        self._all_legal = np.ones(spaces.actions.count, np.bool_)
        self._reads_mask = holds_mask(spaces.observations.space)
        self._lock = threading.Lock()

    def q_values(self, obs: Any, step: int = 0) -> Array:
        """Returns each action's value, in the environment's units, for a raw observation.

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
        """Returns the best legal action, as the environment accepts it.

        An action is legal if `mask` allows it, and so does any `obs["action_mask"]`.
        """
        actions, values = self.spaces.actions, self.q_values(obs, step)
        legal = self._all_legal if mask is None else actions.legal(mask)
        if self._reads_mask:
            legal = legal & actions.legal(obs[MASK_KEY])
        index = best_action(values, legal)
        if index == NO_ACTION:
            raise ValueError("the action mask allows no action")
        return actions.decode(index)
