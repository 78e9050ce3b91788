"""An environment's actions, numbered from 0, and the masks that say which are legal."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from valueq.compiled import Array
from valueq.errors import UsageError
from valueq.spaces.description import leaves

MOST_ACTIONS = 100_000
# The entry of `info`, or of a Dict observation, that holds the mask.
MASK_KEY = "action_mask"


class BadMask(ValueError):
    """An action mask that does not fit the action space."""


def holds_mask(space: spaces.Space | None) -> bool:
    """Returns whether observations of this space carry the action mask, as PettingZoo's do."""
    return isinstance(space, spaces.Dict) and MASK_KEY in space.spaces


class Actions:
    """An action with several components gets one index per combination, the last fastest.

    `table` holds every action; those of a Tuple or Dict as one row of all their components.
    `places` gives each action's components as positions in a list of every component's choices.
    """

    def __init__(self, space: spaces.Space, bins: int | None = None) -> None:
        self.space = space
        self.bins = bins
        parts = [part for _, part in leaves(space)]
        if bins is not None and not any(isinstance(part, spaces.Box) for part in parts):
            raise UsageError(
                f"env.action_bins is for Box actions, and these are {space}. Remove it."
            )
        by_part = [_component_sizes(part, bins) for part in parts]
        self._sizes = [size for sizes in by_part for size in sizes]
        self.count = math.prod(self._sizes)
        if not self._sizes:
            raise UsageError(f"The action space {space} is empty.")
        if self.count > MOST_ACTIONS:
            raise UsageError(
                f"The action space {space} has {self.count:,} actions, and a value-based method "
                f"scores each one; the limit is {MOST_ACTIONS:,}."
            )
        digits = np.indices(self._sizes).reshape(len(self._sizes), -1).T
        self.places = digits + np.cumsum([0, *self._sizes[:-1]])
        shares = np.split(digits, np.cumsum([len(sizes) for sizes in by_part[:-1]], dtype=int), 1)
        self._tables = [_table(*pair, bins) for pair in zip(parts, shares, strict=True)]
        self.table = self._tables[0]
        if parts[0] is not space:
            self.table = np.hstack([table.reshape(self.count, -1) for table in self._tables])
        # The action that index 0 stands for, where actions are plain numbers.
        self.first = int(space.start) if isinstance(space, spaces.Discrete) else None

    def decode(self, index: int) -> Any:
        """Returns the action that the environment accepts."""
        if self.first is not None:
            return self.first + index
        return _assemble(self.space, (table[index, ...] for table in self._tables))

    def legal(self, mask: Any) -> Array:
        """Returns a bool for each action, from any mask that `write_mask` takes."""
        legal = np.empty(self.count, np.bool_)
        self.write_mask(mask, legal)
        return legal

    def write_mask(self, mask: Any, legal: Array) -> None:
        """Takes one flag per action, or the flags of each component, nested or end to end."""
        if type(mask) is list and len(mask) == self.count and isinstance(mask[0], int | np.generic):
            mask = np.array(mask)
        if type(mask) is np.ndarray and mask.shape == legal.shape:  # The common case, kept quick.
            given = mask.tobytes()
            if len(given) == self.count and not given.strip(b"\0\1"):
                legal[...] = mask
                return
            if mask.dtype.kind in "iuf":
                legal[...] = mask
                if legal.astype(mask.dtype).tobytes() == given:
                    return
        elif mask is None:
            legal.fill(True)
            return
        parts = _flag_arrays(mask, self.space)
        flags = np.concatenate(parts) if parts else np.empty(0)
        if flags.dtype.kind not in "biuf" or not ((flags == 0) | (flags == 1)).all():
            raise BadMask(
                f"the action mask is {flags}, but must hold only flags: 1 or True for a legal "
                "action, and 0 or False for the others"
            )
        is_nested = [len(part) for part in parts] == self._sizes
        if len(flags) == self.count and not is_nested:
            legal[:] = flags
        elif len(flags) == sum(self._sizes):
            legal[:] = flags[self.places].all(axis=1)
        else:
            raise BadMask(
                f"the action mask has {len(flags)} entries for {self.count} actions, but must "
                "hold a flag for each"
            )

    def by_component(self, mask: Any) -> Any:
        """Splits a mask of sb3-contrib's, which lays the flags of the components end to end."""
        if len(self._sizes) > 1 and sum(self._sizes) == self.count and not isinstance(mask, dict):
            return np.split(np.ravel(mask), np.cumsum(self._sizes[:-1]))
        return mask  # Its length says how to read it.


def _flag_arrays(mask: Any, space: spaces.Space | None) -> list[Array]:
    """Returns the flat arrays within a mask, in the order of the space's components."""
    if isinstance(mask, Mapping):
        if not isinstance(space, spaces.Dict) or mask.keys() != space.spaces.keys():
            raise BadMask(f"the action mask has the keys {list(mask)}, unlike the action space")
        return [array for key, part in space.items() for array in _flag_arrays(mask[key], part)]
    if isinstance(mask, tuple | list) and len(mask) and not np.isscalar(mask[0]):
        is_like = isinstance(space, spaces.Tuple) and len(space) == len(mask)
        parts = space.spaces if is_like else [None] * len(mask)  # type: ignore[union-attr]
        return [array for pair in zip(mask, parts, strict=True) for array in _flag_arrays(*pair)]
    return [np.asarray(mask).ravel()]


def _assemble(space: spaces.Space, values: Iterator[Array]) -> Any:
    """Returns an action of `space`, from the value of each of its parts in turn."""
    if isinstance(space, spaces.Dict):
        return {key: _assemble(part, values) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_assemble(part, values) for part in space.spaces)
    return int(next(values)) if isinstance(space, spaces.Discrete) else next(values).copy()


def _component_sizes(space: spaces.Space, bins: int | None) -> list[int]:
    """Returns the number of choices for each number in an action of a space that has no parts."""
    match space:
        case spaces.Discrete():
            return [int(space.n)]
        case spaces.MultiDiscrete():
            return space.nvec.ravel().tolist()
        case spaces.MultiBinary():
            return [2] * math.prod(space.shape)
        case spaces.Box() if bins is not None:
            if bins < 2 or not space.is_bounded():
                raise UsageError(
                    f"env.action_bins needs 2 or more bins and finite bounds in {space}."
                )
            return [bins] * space.low.size
        case spaces.Box() if np.dtype(space.dtype).kind != "f":
            ends = zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
            return [high - low + 1 for low, high in ends]
        case spaces.Box():
            raise UsageError(
                f"The action space {space} is continuous, and value-based methods choose among "
                "discrete actions. Cut it into evenly spaced values with env.action_bins=7, "
                "or use an environment with Discrete actions."
            )
    raise UsageError(
        f"The action space holds a {type(space).__name__}. valueq takes Discrete, MultiDiscrete, "
        "MultiBinary and integer Box actions, other Box actions with env.action_bins, and Tuple "
        "and Dict of them."
    )


def _table(space: spaces.Space, digits: Array, bins: int | None) -> Array:
    """Returns the actions of a space without parts, given each component's choice from 0."""
    digits = digits.reshape(-1, *(space.shape or ()))
    if not isinstance(space, spaces.Box):
        return (digits + getattr(space, "start", 0)).astype(space.dtype)
    if bins is None:
        return (digits + space.low).astype(space.dtype)
    share = digits / (bins - 1)
    values = (1 - share) * space.low + share * space.high
    return (values if np.dtype(space.dtype).kind == "f" else values.round()).astype(space.dtype)
