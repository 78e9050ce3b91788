"""Playing a policy that learned from a table in an environment."""

from dataclasses import dataclass

import numpy as np

from valueq.compiled import Array
from valueq.errors import RunError, UsageError
from valueq.qfunctions import QFunction
from valueq.spaces import Spaces
from valueq.spaces.schema import folded, indexed, to_indexes


class Bridge:
    """Matches the table's columns to the environment's numbers, by name or else in order, and the
    table's actions to the environment's by their labels."""

    def __init__(self, table: Spaces, env: Spaces) -> None:
        self.table, self.env = table, env
        ours, theirs = table.as_table(), env.as_table()
        places, labels = indexed(theirs.columns), indexed(theirs.actions)
        found = [places.get(folded(name), -1) for name in ours.columns]
        if env.actions.factored:
            raise UsageError("A table's actions are whole ones, so set net.factored=false.")
        if env.single.images or (-1 in found and len(found) != len(places)):
            raise UsageError(
                f"The log's state is {', '.join(ours.columns[:20])}, and the environment's is "
                f"{', '.join(theirs.columns[:20])}. They must have the same names, or the same "
                "number and order, and no images. Choose columns with data.features=[a,b]."
            )
        self.columns = np.arange(len(found)) if -1 in found else np.array(found)
        self.starts = env.single.starts()[self.columns]
        self.classes = {ours.columns.index(name): each for name, each in ours.indexes.items()}
        for name, known in ours.classes.items():
            if not all(label.lstrip("-").isdigit() for label in known):
                raise UsageError(f"The log's {name} is text, and the environment gives numbers.")
        if unknown := [label for label in ours.actions if folded(label) not in labels]:
            raise UsageError(
                f"The log has the action {unknown[0]!r}, and the environment's actions are "
                f"{', '.join(map(str, theirs.actions[:20]))}."
            )
        self.actions = np.array([labels[folded(label)] for label in ours.actions])
        # A past action that the log never took counts as none.
        self.played = np.zeros(env.actions.count + 1, np.float32)
        self.played[self.actions + 1] = np.arange(len(self.actions)) + 1

    def __call__(self, q: QFunction) -> QFunction:
        return _Across(self, q)

    def rows(self, obs: Array) -> Array:
        """Returns the environment's observations, with any history, as the table's."""
        width, length = self.env.observations.repeats
        seen = obs[:, : width * length].reshape(len(obs), length, width)
        rows = (seen[:, :, self.columns] + self.starts).astype(np.float32)
        for column, indexes in self.classes.items():
            cells = rows[:, :, column]
            cells[:] = np.vectorize(lambda cell, known=indexes: known.get(folded(cell), -1))(cells)
            if cells.min() < 0:
                raise RunError(
                    f"the log lacks a class of {self.table.column_name(column)} that has come"
                )
        to_indexes(rows, self.table.single)
        components = self.env.actions.components
        choices = obs[:, width * length :].reshape(len(obs), length - 1, len(components.sizes))
        joint = np.ravel_multi_index(tuple(choices.T.astype(int) - 1), components.sizes, "clip").T
        played = self.played[(joint + 1) * (choices[:, :, 0] > 0)]
        return np.column_stack([rows.reshape(len(obs), -1), played])


@dataclass
class _Across:
    bridge: Bridge
    q: QFunction

    def values(self, obs: Array) -> Array:
        values = np.full((len(obs), self.bridge.env.actions.count), -np.inf)
        values[:, self.bridge.actions] = self.q.values(self.bridge.rows(obs))
        return values
