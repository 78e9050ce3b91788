"""An environment's actions, numbered from 0."""

import functools
import math
from typing import Any

import numpy as np
from gymnasium import spaces

from valueq.compiled import Array
from valueq.errors import UsageError

MOST_ACTIONS = 100_000


class BadMask(ValueError):
    """An action mask that does not fit the action space."""


class Actions:
    """An action with several components gets one index per combination, the last fastest."""

    def __init__(self, space: spaces.Space, bins: int | None = None) -> None:
        self.space = space
        self.bins = bins
        self._sizes = _component_sizes(space, bins)
        self.count = math.prod(self._sizes)
        if self.count > MOST_ACTIONS:
            raise UsageError(
                f"The action space {space} has {self.count:,} actions, and a value-based method "
                f"scores each one; the limit is {MOST_ACTIONS:,}."
            )
        self.table = _table(space, self._sizes)
        self._first = int(space.start) if isinstance(space, spaces.Discrete) else None

    def decode(self, index: int) -> Any:
        """The action that the environment accepts."""
        return self.table[index].copy() if self._first is None else self._first + index

    def write_mask(self, mask: Any, legal: Array) -> None:
        """Takes one flag per action or, as Gymnasium does, a tuple of flags per component."""
        if type(mask) is np.ndarray and mask.shape == legal.shape:
            legal[...] = mask
            return
        if mask is None:
            legal.fill(True)
            return
        if isinstance(mask, tuple | list) and [np.shape(part) for part in mask] == [
            (size,) for size in self._sizes
        ]:
            mask = functools.reduce(np.logical_and.outer, mask)
        flags = np.asarray(mask)
        if flags.size != self.count:
            raise BadMask(f"the action mask has {flags.size} entries for {self.count} actions")
        legal[:] = flags.ravel()


def _component_sizes(space: spaces.Space, bins: int | None) -> list[int]:
    if isinstance(space, spaces.Box):
        if bins is None:
            raise UsageError(
                f"The action space {space} is continuous, and value-based methods choose among "
                "discrete actions. Cut it into evenly spaced values with env.action_bins=7, "
                "or use an environment with Discrete actions."
            )
        if bins < 2 or not space.is_bounded():
            raise UsageError(f"env.action_bins needs 2 or more bins and finite bounds in {space}.")
        return [bins] * space.low.size
    if bins is not None:
        raise UsageError(f"env.action_bins is for Box actions, and these are {space}. Remove it.")
    if isinstance(space, spaces.Discrete):
        return [int(space.n)]
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec.ravel().tolist()
    if isinstance(space, spaces.MultiBinary):
        return [2] * math.prod(space.shape)
    raise UsageError(
        f"The action space is a {type(space).__name__}. valueq takes Discrete, MultiDiscrete and "
        "MultiBinary actions, and Box actions with env.action_bins."
    )


def _table(space: spaces.Space, sizes: list[int]) -> Array:
    """Every action, in the order of the indexes."""
    digits = np.indices(sizes).reshape(len(sizes), -1).T.reshape(-1, *(space.shape or ()))
    if not isinstance(space, spaces.Box):
        return (digits + getattr(space, "start", 0)).astype(space.dtype)
    share = digits / (sizes[0] - 1)
    values = (1 - share) * space.low + share * space.high
    return (values if np.dtype(space.dtype).kind == "f" else values.round()).astype(space.dtype)
