"""Observations of any supported space, as one row of an array."""

from typing import Any

import numpy as np
from gymnasium import spaces

from valueq.compiled import Array, kernel_in_place
from valueq.errors import UsageError
from valueq.spaces.description import Path, is_text, leaves

# Up to here, float32 holds every whole number.
MOST_CLASSES = 2**24
# The most numbers in one observation. A frame of 1920 x 1080 x 3 fits.
MOST_NUMBERS = 2**23
# Larger bounds stand for "unbounded", and say nothing about the scale.
LARGEST_REAL_BOUND = 1e9
# The shortest side of an image: with channels, and for a plain matrix of bytes.
SMALLEST_IMAGE, SMALLEST_GREY_IMAGE = 5, 16


class BadObservation(ValueError):
    """An observation that does not belong to its space."""


class Field:
    """One array or number within an observation.

    A class is held as its index from 0, whatever the space's `start`.
    """

    place: slice  # Its columns or, for an image, its bytes.

    def __init__(self, path: Path, space: spaces.Space) -> None:
        self.path = path
        self.space = space
        self.name = _name(path)
        self.shape = space.shape or ()
        self.size = int(np.prod(self.shape))
        self.channel_axes = _channel_axes(space)
        self.is_image = self.channel_axes is not None
        compact = self.is_image and np.dtype(space.dtype).itemsize == 1
        self.dtype = np.dtype(space.dtype if compact else np.float32)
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

    def within(self, observation: Any) -> Any:
        """Returns this field's value in a whole observation."""
        try:
            for key in self.path:
                observation = observation[key]
        except KeyError, IndexError, TypeError:
            raise BadObservation(f"the {self.name} is missing") from None
        return observation

    def write(self, value: Any, columns: Array) -> None:
        """Copies the field's value into its columns, or raises BadObservation."""
        array = np.asarray(value)
        if array.shape != self.shape and (array.size, self.size) != (1, 1):
            raise BadObservation(f"the {self.name} has shape {array.shape}, not {self.shape}")
        if array.dtype.kind not in "biuf":
            raise BadObservation(f"the {self.name} is {value!r}, which is not numeric")
        columns[:] = (array - self.start if self.categorical else array).ravel()
        if self.categorical:
            if not _are_indexes(columns, self.high):
                raise BadObservation(f"the {self.name} is {value}, which is outside {self.space}")
        elif self.dtype.kind == "f" and (column := _first_non_finite(columns)) >= 0:
            raise BadObservation(f"the {self.name} holds {columns[column]} at position {column}")
        elif self.whole and array.dtype != self.space.dtype:
            self._require_whole(array.ravel(), columns)

    def write_all(self, values: Array, columns: Array) -> None:
        """Does as `write` does, for a row of `columns` each. It is quick where all is well."""
        if values.shape[1:] == self.shape and values.dtype.kind in "biuf":
            flat = (values - self.start if self.categorical else values).reshape(columns.shape)
            with np.errstate(all="ignore"):
                columns[:] = flat
            is_whole = not self.whole or (values.dtype.kind != "f" and (columns == flat).all())
            is_inside = not self.categorical or ((columns >= 0) & (columns <= self.high)).all()
            if is_whole and is_inside and np.isfinite(columns).all():
                return
        for row, value in enumerate(values):
            try:
                self.write(value, columns[row])
            except BadObservation as error:
                raise BadObservation(f"in row {row}, {error}") from None

    def _require_whole(self, given: Array, stored: Array) -> None:
        """Raises BadObservation for a fraction, or a number that the stored dtype would change."""
        if given.dtype.kind != "f" and self.dtype.kind == "f":
            return
        wrong = given != (np.floor(given) if self.dtype.kind == "f" else stored)
        if wrong.any():
            raise BadObservation(
                f"the {self.name} holds {given[wrong][0]} at position {wrong.argmax()}, which its "
                f"space's dtype, {self.space.dtype}, cannot hold (correct the observation_space "
                "or the observation)"
            )


class Observations:
    """A row is `size` float32 columns: the observation's `own_size`, then the time if there is a
    horizon. Where there are images, a row is bytes: those of the columns, then of each image.

    For each column it holds `low`, `high`, whether it is `whole`, and its number of `classes`,
    which is 0 for a quantity. Entries that are text are left out, and named in `texts`.
    """

    def __init__(self, space: spaces.Space, horizon: int | None = None) -> None:
        self.space = space
        self.horizon = horizon
        self.fields = [Field(path, leaf) for path, leaf in leaves(space) if not is_text(leaf)]
        self.texts = [_name(path) for path, leaf in leaves(space) if is_text(leaf)]
        if self.texts and not self.fields:
            raise UsageError("The observation is only Text. Encode it as numbers, in a wrapper.")
        if not self.fields or not all(field.size for field in self.fields):
            raise UsageError(f"The observation space {space} is empty, or has an empty part.")
        self.images = [field for field in self.fields if field.is_image]
        self.vectors = [field for field in self.fields if not field.is_image]
        columns = self.vectors + ([Field(("time",), spaces.Discrete(horizon))] if horizon else [])
        self.size = 0
        for field in columns:
            field.place = slice(self.size, self.size + field.size)
            self.size = field.place.stop
        self.own_size = self.size - bool(horizon)
        self.repeats = self.own_size, 1  # In a history, its first so many columns come so often.
        sizes = [field.size for field in columns]
        self.low = np.concatenate([[], *(field.low for field in columns)])
        self.high = np.concatenate([[], *(field.high for field in columns)])
        self.whole = np.repeat([field.whole for field in columns], sizes).astype(bool)
        categorical = np.repeat([field.categorical for field in columns], sizes)
        self.classes = np.where(categorical, self.high + 1, 0).astype(np.int64)

        self.dtype = np.dtype(np.uint8 if self.images else np.float32)
        self.width = 4 * self.size if self.images else self.size
        for image in self.images:
            image.place = slice(self.width, self.width + image.size * image.dtype.itemsize)
            self.width = image.place.stop + -image.place.stop % 4

        # The two commonest spaces are written on every step, so they get a short cut.
        is_vector = isinstance(space, spaces.Box) and space.shape == (self.width,)
        self._vector_shape = space.shape if is_vector else None
        self._whole_dtype = space.dtype if self.fields[0].whole else None
        self.float_vector_shape = None if self.fields[0].whole else self._vector_shape
        self._states = int(space.n) if isinstance(space, spaces.Discrete) else 0
        self._first_state = self.fields[0].start

    def column_name(self, column: int) -> str:
        """Returns a column's name for messages, as in observation['prices'][2]."""
        field = next(field for field in self.vectors if column < field.place.stop)
        index = np.unravel_index(column - field.place.start, field.shape)
        return f"{field.name}{''.join(f'[{each}]' for each in index)} (column {column})"

    def starts(self) -> Array:
        """Returns what to add to each column to get the observation's own number."""
        return np.concatenate(
            [np.ravel(each.start + np.zeros(each.shape)) for each in self.vectors]
        )

    def zeros(self, count: int) -> Array:
        return np.zeros((count, self.width), self.dtype)

    def columns(self, rows: Array) -> Array:
        """Returns a view of the float32 columns of one row or many."""
        return rows[..., : 4 * self.size].view(np.float32) if self.images else rows

    def part(self, rows: Array, field: Field) -> Array:
        """Returns a flat view of one field."""
        if field.is_image:
            return rows[..., field.place].view(field.dtype)
        return self.columns(rows)[..., field.place]

    def write(self, observation: Any, row: Array) -> None:
        """Copies an observation, as the environment gives it, into `row`."""
        kind = type(observation)
        if kind is np.ndarray and observation.shape == self._vector_shape:
            row[...] = observation
            whole = self._whole_dtype
            if _first_non_finite(row) < 0 if whole is None else observation.dtype is whole:
                return
        elif self._states and (kind is int or kind is np.int64):
            row[0] = index = observation - self._first_state
            if 0 <= index < self._states:
                return
        for field in self.fields:
            field.write(field.within(observation), self.part(row, field))

    def rows_of(self, batch: Any) -> Array:
        """Returns the rows for a sequence of observations, or for a dict or tuple of arrays."""
        fields = self.fields
        if fields[0].path and not isinstance(batch, dict | tuple):
            parts = [np.array([field.within(each) for each in batch]) for field in fields]
        else:
            parts = [np.asarray(field.within(batch)) for field in fields]
        if len({part.shape[:1] for part in parts}) > 1 or not parts[0].ndim:
            raise BadObservation("a batch needs a first axis, of one length in all its parts")
        rows = self.zeros(len(parts[0]))
        for field, part in zip(fields, parts, strict=True):
            field.write_all(part, self.part(rows, field))
        return rows


def _channel_axes(space: spaces.Space) -> tuple[int, ...] | None:
    """Returns an image's axes other than height and width, or None if the space is no image."""
    if not isinstance(space, spaces.Box) or not 2 <= len(space.shape) <= 4:
        return None
    shape = space.shape
    if len(shape) == 2:
        return () if space.dtype == np.uint8 and min(shape) >= SMALLEST_GREY_IMAGE else None
    stack = len(shape) - 3
    first, middle, last = shape[stack:]
    channels_last = last <= first or first == middle != last
    axes = (*range(stack), len(shape) - 1 if channels_last else stack)
    sides = [side for axis, side in enumerate(shape) if axis not in axes]
    return axes if min(sides) >= SMALLEST_IMAGE else None


def _name(path: Path) -> str:
    return "observation" + "".join(f"[{key!r}]" for key in path)


@kernel_in_place
def _first_non_finite(values: Array) -> int:
    for index in range(len(values)):
        if not np.isfinite(values[index]):
            return index
    return -1


@kernel_in_place
def _are_indexes(values: Array, highest: Array) -> bool:
    for column in range(len(values)):
        value = values[column]
        if not (0 <= value <= highest[column] and value == np.floor(value)):
            return False
    return True
