"""Observations and actions as the cells of a table: the names of columns, and labels."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np
from gymnasium import spaces

from valueq.compiled import Array
from valueq.spaces.actions import Actions
from valueq.spaces.description import leaves
from valueq.spaces.masks import MASK_KEY
from valueq.spaces.observations import BadObservation, Observations

ROLES = ("action", "reward", "episode", "step", "terminated", "truncated", "propensity")
MASK_PREFIX = "mask_"
TRUTHS = {"true": 1.0, "false": 0.0}
_FLAGS = TRUTHS | {"yes": 1.0, "no": 0.0}

Label = int | float | str


@dataclass
class Schema:
    """`columns` names each number of an observation, `classes` gives the labels of those columns
    that hold classes, and `actions` spells each action."""

    columns: list[str]
    classes: dict[str, list[str]]
    actions: list[Label]

    @classmethod
    def of(cls, observations: Observations, actions: Actions) -> Schema:
        """Returns the way in which `valueq collect` writes an environment's own spaces."""
        count = 0 if actions.factored else actions.count
        labels = [spelled(actions.decode(each), actions.space) for each in range(count)]
        columns = []
        for field in observations.fields:
            is_mask = field.path[:1] == (MASK_KEY,) and field.size == count
            columns += mask_columns(labels) if is_mask else column_names(field.path, field.size)
        return cls(columns, {}, labels)

    @cached_property
    def indexes(self) -> dict[str, dict[str, int]]:
        """For each column of classes, the index of each folded label."""
        return {name: indexed(labels) for name, labels in self.classes.items()}

    def write(self, given: Any, observations: Observations, row: Array) -> None:
        """Copies a dict of cells, or the cells in their order, into a row."""
        row[:] = [*map(self._cell, self.columns, self._cells(given), strict=True)]
        if observations.classes.any():
            to_indexes(row, observations)

    def rows_of(self, table: Any, observations: Observations) -> tuple[Array, Array]:
        """Returns rows and masks for a DataFrame, a dict of columns, or a sequence of rows."""
        if not hasattr(table, "keys"):
            rows = observations.zeros(len(table))
            for given, row in zip(table, rows, strict=True):
                self.write(given, observations, row)
            legal = np.array([*map(self.legal, table)], bool)
            return rows, legal.reshape(len(rows), len(self.actions))
        found = {key(name): np.asarray(table[name]) for name in table for key in (mask_key, folded)}
        if missing := [name for name in self.columns if folded(name) not in found]:
            raise BadObservation(f"the table has no {', '.join(missing)}")
        rows = np.column_stack([self._column(name, found[folded(name)]) for name in self.columns])
        to_indexes(rows, observations)
        names, allowed = map(mask_key, mask_columns(self.actions)), np.ones(len(rows))
        masks = [self._column(name, found.get(name, allowed)) for name in names]
        return rows, np.column_stack(masks) != 0

    def _column(self, name: str, cells: Array) -> Array:
        if name not in self.classes and cells.dtype.kind in "biuf" and np.isfinite(cells).all():
            return cells.astype(np.float32)
        numbers = {cell: self._cell(name, cell) for cell in set(cells.tolist())}
        return np.array([numbers[cell] for cell in cells.tolist()], np.float32)

    def _cell(self, name: str, cell: Any) -> float:
        if name not in self.classes:
            return _number(name, cell)
        if (index := self.indexes[name].get(folded(cell))) is None:
            known = ", ".join(self.classes[name][:10])
            raise BadObservation(f"{name} is {cell!r}, and training saw only {known}")
        return index

    def legal(self, given: Any) -> Array:
        """Returns which actions a dict of cells allows, by its mask columns."""
        cells = (
            {mask_key(key): cell for key, cell in dict(given).items()}
            if hasattr(given, "keys")
            else {}
        )
        names = map(mask_key, mask_columns(self.actions))
        return np.array([name not in cells or _number(name, cells[name]) for name in names], bool)

    def _cells(self, given: Any) -> list[Any]:
        if not hasattr(given, "keys"):
            cells = np.ravel(np.asarray(given, object)).tolist()
            if len(cells) != len(self.columns):
                raise BadObservation(f"give a dict with the keys {', '.join(self.columns)}")
            return cells
        try:
            return [given[name] for name in self.columns]
        except KeyError:
            by_name = {folded(name): cell for name, cell in _flattened(dict(given))}
        if missing := [name for name in self.columns if folded(name) not in by_name]:
            raise BadObservation(f"the row has no {', '.join(missing)}")
        return [by_name[folded(name)] for name in self.columns]


def folded(label: Any) -> str:
    """Returns what a name or label is known by, so that " Mon" is "mon", and 3.0 is "3"."""
    text = (
        "" if label is None or label != label else normalize("NFKC", str(label)).strip().casefold()
    )
    text = text[1:] if text[:2] in ("'=", "'+", "'-", "'@") else text  # As valueq writes them.
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text) if text.endswith("0") else text


def indexed(labels: list[Any]) -> dict[str, int]:
    return {folded(label): index for index, label in enumerate(labels)}


def mask_columns(actions: list[Label]) -> list[str]:
    return [f"{MASK_PREFIX}{label}" for label in actions]


def mask_key(name: Any) -> str:
    """Returns what a mask's column is known by, so that mask_give_up is that of "Give up"."""
    return folded(name).replace(" ", "_")


def column_names(path: tuple[Any, ...], size: int) -> list[str]:
    """Returns the names of the numbers in one part of an observation."""
    is_named = path and isinstance(path[0], str) and folded(path[0]) not in ROLES
    stem = "_".join(map(str, path if is_named else ("obs", *path)))
    return [stem] if size == 1 else [f"{stem}_{index}" for index in range(size)]


def spelled(action: Any, space: spaces.Space) -> Label:
    """Returns an action of one number as that number, and any other as a list in text."""
    numbers: list[Any] = []
    for path, _ in leaves(space):
        part = action
        for key in path:
            part = part[key]
        numbers += [as_label(float(str(each + 0))) for each in np.ravel(part)]
    return numbers[0] if len(numbers) == 1 else json.dumps(numbers)


def as_label(number: float) -> Label:
    return int(number) if number.is_integer() else number


def to_indexes(rows: Array, observations: Observations) -> None:
    """Turns the values of Discrete columns into indexes. One out of range takes the nearest."""
    for field in observations.vectors:
        if field.categorical:
            part = rows[..., field.place]
            part[:] = np.clip(np.rint(part - np.ravel(field.start)), 0, field.high)


def _number(name: str, cell: Any) -> float:
    try:
        number = float(_FLAGS.get(folded(cell), cell) if isinstance(cell, str) else cell)
    except TypeError, ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise BadObservation(f"{name} is {cell!r}, which is not a finite number")
    return number


def _flattened(cells: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    """Yields each cell, and each number of an array, by its column's name."""
    for key, cell in cells.items():
        numbers = np.ravel(cell).tolist()
        yield key, cell
        yield from zip(column_names((key,), len(numbers)), numbers, strict=True)
