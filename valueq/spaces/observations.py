"""Observations of any supported space, as one row of float32 columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from valueq.compiled import Array, kernel
from valueq.errors import UsageError

# Up to here, float32 holds every whole number.
MOST_CLASSES = 2**24

Path = tuple[Any, ...]


class BadObservation(ValueError):
    """An observation that does not belong to its space."""


class Field:
    """One array or number within an observation, and the columns that hold it.

    A categorical column holds the class's index from 0, whatever the space's `start`.
    """

    def __init__(self, path: Path, space: spaces.Space, first_column: int) -> None:
        self.path = path
        self.space = space
        self.name = "observation" + "".join(f"[{key!r}]" for key in path)
        self.shape = space.shape or ()
        self.size = int(np.prod(self.shape))
        self.columns = slice(first_column, first_column + self.size)
        self.categorical = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
        low: Any
        high: Any
        self.start: Any = 0
        match space:
            case spaces.Discrete():
                low, high, self.start = 0, space.n - 1, int(space.start)
            case spaces.MultiDiscrete():
                low, high, self.start = 0, space.nvec - 1, space.start.astype(np.int64)
            case spaces.MultiBinary():
                low, high = 0, 1
            case spaces.Box():
                low, high = space.low, space.high
            case _:
                raise UsageError(
                    f"The {self.name} is a {type(space).__name__}. valueq takes Box, Discrete, "
                    "MultiDiscrete and MultiBinary observations, and Dict and Tuple of them."
                )
        self.low, self.high = (np.full(self.shape, end, float).ravel() for end in (low, high))
        self.whole = np.dtype(space.dtype).kind != "f"
        if self.categorical and self.high.max() >= MOST_CLASSES:
            raise UsageError(f"The {self.name} has over {MOST_CLASSES:,} classes; use a Box.")

    def write(self, value: Any, row: Array) -> None:
        array = np.asarray(value)
        if array.shape != self.shape and (array.size, self.size) != (1, 1):
            raise BadObservation(f"the {self.name} has shape {array.shape}, not {self.shape}")
        if array.dtype.kind not in "biuf":
            raise BadObservation(f"the {self.name} is {value!r}, which is not numeric")
        columns = row[self.columns]
        columns[:] = (array - self.start if self.categorical else array).ravel()
        if self.categorical:
            if not _are_indexes(columns, self.high):
                raise BadObservation(f"the {self.name} is {value}, which is outside {self.space}")
        elif (column := _first_non_finite(columns)) >= 0:
            raise BadObservation(f"the {self.name} holds {columns[column]} at position {column}")


class Observations:
    """Per column: `low`, `high`, whether it is `whole`, and its `classes` (0 for a quantity)."""

    def __init__(self, space: spaces.Space) -> None:
        self.space = space
        self.fields: list[Field] = []
        self.size = 0
        for path, leaf in _leaves(space, ()):
            self.fields.append(Field(path, leaf, self.size))
            self.size += self.fields[-1].size
        if self.size == 0:
            raise UsageError(f"The observation space {space} is empty.")
        sizes = [field.size for field in self.fields]
        self.low = np.concatenate([field.low for field in self.fields])
        self.high = np.concatenate([field.high for field in self.fields])
        self.whole = np.repeat([field.whole for field in self.fields], sizes)
        categorical = np.repeat([field.categorical for field in self.fields], sizes)
        self.classes = np.where(categorical, self.high + 1, 0).astype(np.int64)

        # The two commonest spaces are written on every step, so they get a short cut.
        self._vector_shape = space.shape if isinstance(space, spaces.Box) else None
        self._states = int(space.n) if isinstance(space, spaces.Discrete) else 0
        self._first_state = self.fields[0].start

    def write(self, observation: Any, row: Array) -> None:
        """Copies an observation, as the environment gives it, into `row`."""
        kind = type(observation)
        if kind is np.ndarray and observation.shape == self._vector_shape == row.shape:
            row[:] = observation
            if _first_non_finite(row) < 0:
                return
        elif self._states and (kind is int or kind is np.int64):
            row[0] = index = observation - self._first_state
            if 0 <= index < self._states:
                return
        for field in self.fields:
            field.write(_follow(observation, field), row)


def _leaves(space: spaces.Space, path: Path) -> Iterator[tuple[Path, spaces.Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, part in parts:
            yield from _leaves(part, (*path, key))
    else:
        yield path, space


def _follow(observation: Any, field: Field) -> Any:
    try:
        for key in field.path:
            observation = observation[key]
    except (KeyError, IndexError, TypeError):
        raise BadObservation(f"the {field.name} is missing") from None
    return observation


@kernel
def _first_non_finite(values: Array) -> int:
    for index in range(len(values)):
        if not np.isfinite(values[index]):
            return index
    return -1


@kernel
def _are_indexes(values: Array, highest: Array) -> bool:
    for column in range(len(values)):
        value = values[column]
        if not (0 <= value <= highest[column] and value == np.floor(value)):
            return False
    return True
