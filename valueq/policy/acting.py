"""A greedy policy, in the environment's own terms."""

import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from valueq.bellman.factored import best_choices
from valueq.bellman.targets import NO_ACTION
from valueq.compiled import Array
from valueq.qfunctions import QFunction, in_batches
from valueq.spaces import Spaces
from valueq.spaces.history import Memory
from valueq.spaces.masks import MASK_KEY, holds_mask

# A small network is quickest on batches whose activations stay in the processor's cache.
ROWS_AT_ONCE = 256


class Policy:
    """Acts greedily on a Q-function. Its methods may be called from several threads.

    With a history, it remembers what `act` has seen and done since the last `reset`.
    One that learned from a table takes a row as a dict, and gives an action as the table spells it.
    """

    def __init__(self, spaces: Spaces, q: QFunction, folder: Path | None = None) -> None:
        self.folder = folder  # Of the run that it came from.
        self.spaces = spaces
        self.q = q
        self._obs = spaces.observations.zeros(1)
        self._memory = spaces.history and Memory(spaces.history, self._obs[0])
        self._row = self._memory.newest if self._memory else self._obs[0]
        self._last_obs = self._obs.copy()
        self._last_action: Any = None
        self._all_legal = np.ones(spaces.actions.count, np.bool_)
        self._reads_mask = holds_mask(spaces.single.space) and not spaces.schema
        self._lock = threading.RLock()
        self._write: Callable[[Any, Array], None] = spaces.single.write
        self._decode: Callable[..., Any] = spaces.actions.decode
        if schema := spaces.schema:
            self._write = lambda row, out: schema.write(row, spaces.single, out)
            self._decode = schema.actions.__getitem__

    def reset(self) -> None:
        """Begins an episode. Only a policy with a history needs this."""
        with self._lock:
            self._last_action = None

    def q_values(self, obs: Any, step: int = 0) -> Array:
        """Returns each action's value, in the environment's units, for a raw observation.

        With factored heads, these are the values of each component's choices, end to end.
        `step` is the time within the episode, which only a finite-horizon policy depends on.
        With a history, `obs` is taken to follow the last action, so call this before `act`.
        """
        single = self.spaces.single
        with self._lock:
            self._write(obs, self._row)
            if single.horizon:
                if step not in range(single.horizon):
                    raise ValueError(f"step must be from 0 to {single.horizon - 1}: {step}")
                single.columns(self._row)[-1] = step
            if self._memory:
                self._obs[:] = self._last_obs
                self._memory.advance(self._last_action)
            return self.q.values(self._obs)[0]

    def act(self, obs: Any, mask: Any = None, step: int = 0) -> Any:
        """Returns the best legal action, as the environment accepts it.

        An action is legal if `mask` allows it, and so does any `obs["action_mask"]`.
        """
        actions = self.spaces.actions
        with self._lock:
            values = self.q_values(obs, step)
            legal = self._all_legal if mask is None else actions.legal(mask)
            if self._reads_mask:
                legal = legal & actions.legal(obs[MASK_KEY])
            elif self.spaces.schema:
                legal = legal & self.spaces.schema.legal(obs)
            action = actions.best(values, legal)
            if action == NO_ACTION:
                raise ValueError("the action mask allows no action")
            if self._memory:
                self._last_obs[:], self._last_action = self._obs, action
        return self._decode(action)

    def act_batch(self, observations: Any, masks: Any = None, steps: Any = 0) -> Any:
        """Returns what `act` does for each of many observations, as an array.

        They are a sequence, a dict or tuple of arrays, or a DataFrame. `masks` has a row for each.
        Actions of a Dict or Tuple space come as a list.
        """
        spaces, actions, single = self.spaces, self.spaces.actions, self.spaces.single
        if spaces.history:
            raise ValueError(
                "a policy with a history follows one episode, so call act for each step"
            )
        observations = list(observations) if isinstance(observations, Iterator) else observations
        allowed = [] if masks is None else [masks]
        if spaces.schema:
            rows, legal = spaces.schema.rows_of(observations, single)
            allowed.append(legal)
        else:
            rows = single.rows_of(observations)
        if self._reads_mask:
            is_columns = isinstance(observations, dict)
            allowed.append(
                observations[MASK_KEY] if is_columns else [each[MASK_KEY] for each in observations]
            )
        if single.horizon:
            if not np.isin(steps, range(single.horizon)).all():
                raise ValueError(f"steps must be from 0 to {single.horizon - 1}")
            single.columns(rows)[:, -1] = steps
        legal = np.ones((len(rows), actions.count), bool)
        for each in allowed:
            legal &= actions.legal_rows(each, len(rows))
        with self._lock:
            values = in_batches(self.q, rows, ROWS_AT_ONCE) if len(rows) else 1.0 * legal
        choices = best_choices(values, legal, actions.heads)
        if choices.size and choices.min() == NO_ACTION:
            raise ValueError(
                f"the action mask allows no action in row {choices.min(axis=1).argmin()}"
            )
        if spaces.schema:
            return np.array(spaces.schema.actions)[choices[:, 0]]
        return actions.decode_all(choices)
