"""An action space as a row of numbers, each of which has a few values to choose from."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium import spaces

from valueq.compiled import Array
from valueq.errors import UsageError
from valueq.spaces.description import leaves
from valueq.spaces.observations import LARGEST_REAL_BOUND

MOST_ACTIONS = 100_000


class Components:
    """`values` lists every component's choices, end to end, and `edges` bounds each one's.

    `bins` cuts every Box into that many values. `levels` does so for continuous ones alone.
    """

    def __init__(
        self, space: spaces.Space, bins: int | None = None, levels: int | None = None
    ) -> None:
        self.space, self.bins, self.levels = space, bins, levels
        self.parts = [part for _, part in leaves(space)]
        if bins is not None and not any(isinstance(part, spaces.Box) for part in self.parts):
            raise UsageError(
                f"env.action_bins is for Box actions, and these are {space}. Remove it."
            )
        ranges = [self._ranges(part) for part in self.parts]
        self.sizes: list[int] = [size for part in ranges for _, _, size in part]
        if not self.sizes:
            raise UsageError(f"The action space {space} is empty.")
        if sum(self.sizes) > MOST_ACTIONS:
            raise UsageError(
                f"The action space {space} has {sum(self.sizes):,} choices, and a value-based "
                f"method scores each one; the limit is {MOST_ACTIONS:,}. A Box can be cut into "
                "fewer with env.action_bins."
            )
        self.combinations = math.prod(self.sizes)
        self.edges = np.cumsum([0, *self.sizes])
        self.values = np.concatenate(
            [
                _evenly_spaced(*each, part)
                for part, own in zip(self.parts, ranges, strict=True)
                for each in own
            ]
        )
        self._shares = [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, ranges)]))]

    def decode(self, places: Array) -> Any:
        """Returns the environment's action, from each component's place among `values`."""
        numbers = self.values[places]
        return _assemble(self.space, (numbers[share] for share in self._shares))

    def choices_in(self, space: spaces.Space) -> int:
        """Returns the number of choices of all the components within a part of the space."""
        return sum(size for _, part in leaves(space) for _, _, size in self._ranges(part))

    def _ranges(self, part: spaces.Space) -> list[tuple[Any, Any, int]]:
        """Returns the lowest value, the highest, and the number of choices, of each component."""
        low: Any
        high: Any
        match part:
            case spaces.Discrete():
                low, high = part.start, part.start + part.n - 1
            case spaces.MultiDiscrete():
                low, high = part.start, part.start + part.nvec - 1
            case spaces.MultiBinary():
                low, high = np.zeros(part.shape, int), np.ones(part.shape, int)
            case spaces.Box():
                low, high = part.low, part.high
            case _:
                raise UsageError(
                    f"The action space holds a {type(part).__name__}. valueq takes Discrete, "
                    "MultiDiscrete, MultiBinary and bounded Box actions, and Tuple and Dict of "
                    "them."
                )
        ends = list(zip(np.ravel(low).tolist(), np.ravel(high).tolist(), strict=True))
        count = self.bins if isinstance(part, spaces.Box) else None
        if is_continuous(part) and count is None:
            count = self.levels
        # Whoever sets `bins` may mean a huge range.
        largest = LARGEST_REAL_BOUND if self.bins is None else math.inf
        is_bounded = not isinstance(part, spaces.Box) or part.is_bounded()
        if not is_bounded or (count and max(np.abs(ends).flat, default=0) > largest):
            raise UsageError(
                f"The action space {part} is unbounded, or reaches beyond 1e9. Give its Box the "
                "lowest and highest actions that are worth trying."
            )
        if count is None:
            return [(low, high, high - low + 1) for low, high in ends]
        if count < 2:
            raise UsageError("env.action_bins must be 2 or more.")
        return [(low, high, count if self.bins or low < high else 1) for low, high in ends]


def is_continuous(part: spaces.Space) -> bool:
    return isinstance(part, spaces.Box) and np.dtype(part.dtype).kind == "f"


def _evenly_spaced(low: float, high: float, count: int, part: spaces.Space) -> Array:
    share = np.arange(count) / max(count - 1, 1)
    values = (1 - share) * low + share * high
    return values.clip(low, high) if is_continuous(part) else values.round()


def _assemble(space: spaces.Space, numbers: Iterator[Array]) -> Any:
    """Returns an action of `space`, from the numbers of each of its parts in turn."""
    kind = type(space)  # Gymnasium's Dict and Tuple are abstract classes, and slow to test for.
    if kind is not spaces.Box and kind is not spaces.MultiDiscrete:
        if isinstance(space, spaces.Dict):
            return {key: _assemble(part, numbers) for key, part in space.items()}
        if isinstance(space, spaces.Tuple):
            return tuple(_assemble(part, numbers) for part in space.spaces)
        if isinstance(space, spaces.Discrete):
            return int(next(numbers)[0])
    return next(numbers).astype(space.dtype).reshape(space.shape or ())
