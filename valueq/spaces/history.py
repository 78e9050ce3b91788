"""The last few observations and the actions between them, as one observation."""

from typing import Annotated, Any

import numpy as np
from gymnasium import spaces
from msgspec import Meta

from valueq.compiled import Array, kernel_in_place
from valueq.errors import UsageError
from valueq.spaces.actions import Actions
from valueq.spaces.observations import MOST_NUMBERS, Field, Observations

Length = Annotated[int, Meta(ge=1, le=1024, description="a whole number from 1 to 1,024")]
# The columns of `runs`. A run is `COPIES` pieces of `SIZE` entries, oldest first, which begin at
# `IN_ROW`. The piece of one step begins at `IN_FRAME` of that step's frame.
IN_ROW, IN_FRAME, SIZE, COPIES = range(4)


class History:
    """A row holds the columns of `length` observations, then those of the actions between them,
    then any time, and then each image as a stack. All go from the oldest to the newest.

    Before an episode's start, its first observation repeats. Each component of an action is a
    class: 0 before the start, and otherwise its choice plus 1.

    A frame is what one step adds: the row of a `single` observation, then the action that led
    to it.
    """

    def __init__(self, single: Observations, actions: Actions, length: int) -> None:
        self.single, self.actions, self.length = single, actions, length
        sizes = actions.components.sizes
        self.numbers = sum(field.size for field in single.fields) + len(sizes)
        if length > (most := MOST_NUMBERS // self.numbers):
            raise UsageError(
                f"env.history is {length:,}, and with {self.numbers:,} numbers in each step it "
                f"may be up to {most:,}."
            )
        played = spaces.MultiDiscrete(np.tile(np.add(sizes, 1), length - 1))
        vectors = [field.space for field in single.vectors] * length
        stacks = [_stacked(image, length) for image in single.images]
        self.rows = rows = Observations(spaces.Tuple([*vectors, played, *stacks]), single.horizon)
        rows.repeats = single.own_size, length
        for field, original in zip(rows.vectors, single.vectors * length, strict=False):
            field.name = original.name

        column = 4 // single.dtype.itemsize  # Entries of a row in one float32.
        own, action = single.own_size * column, len(sizes) * column
        runs = [
            (0, 0, own, length),
            (own * length, single.width, action, length - 1),
            (rows.own_size * column, own, bool(single.horizon) * column, 1),
        ]
        for one, stack in zip(single.images, rows.images, strict=True):
            runs.append((stack.place.start, one.place.start, one.size * one.dtype.itemsize, length))
        self.runs = np.array([run for run in runs if run[SIZE]], np.uint64)
        self.frame_width = single.width + action


class Memory:
    """Keeps `row` up to date over one episode after another. Write each observation to `newest`."""

    def __init__(self, history: History, row: Array) -> None:
        self.row, self._history = row, history
        self._frame = np.zeros(history.frame_width, row.dtype)
        self.newest = self._frame[: history.single.width]
        self._action = self._frame[history.single.width :].view(np.float32)
        self._offsets = history.actions.components.edges[:-1] - 1

    def advance(self, action: Any) -> None:
        """Adds the newest observation, after that action or, for None, as an episode's first."""
        history = self._history
        if action is None:
            self._action[:] = 0
            _begin(history.runs, self._frame, self.row, history.length)
        else:
            self._action[:] = history.actions.places_of(action) - self._offsets
            _push(history.runs, self._frame, self.row)


def _stacked(image: Field, length: int) -> spaces.Box:
    """Returns the space of a stack of these images, or of stacks, as one stack."""
    space: Any = image.space
    shape = (-1, *(1, *image.shape)[-3:])
    low, high = (np.stack([end] * length).reshape(shape) for end in (space.low, space.high))
    return spaces.Box(low, high, dtype=space.dtype)


@kernel_in_place
def put_frame(runs: Array, frame: Array, row: Array, age: int) -> None:
    """Copies a frame into a row, as that of `age` steps ago."""
    for run in range(len(runs)):
        size, copies = runs[run, SIZE], runs[run, COPIES]
        if age < copies:
            start = runs[run, IN_ROW] + (copies - np.uint64(age + 1)) * size
            for index in range(size):
                row[start + index] = frame[runs[run, IN_FRAME] + index]


@kernel_in_place
def take_newest(runs: Array, row: Array, frame: Array) -> None:
    """Copies a row's newest frame out of it."""
    for run in range(len(runs)):
        size, first = runs[run, SIZE], runs[run, IN_FRAME]
        start = runs[run, IN_ROW] + (runs[run, COPIES] - np.uint64(1)) * size
        for index in range(size):
            frame[first + index] = row[start + index]


@kernel_in_place
def _begin(runs: Array, frame: Array, row: Array, length: int) -> None:
    for age in range(length):
        put_frame(runs, frame, row, age)


@kernel_in_place
def _push(runs: Array, frame: Array, row: Array) -> None:
    for run in range(len(runs)):
        start, size = runs[run, IN_ROW], runs[run, SIZE]
        for index in range(start, start + (runs[run, COPIES] - np.uint64(1)) * size):
            row[index] = row[index + size]
    put_frame(runs, frame, row, 0)
