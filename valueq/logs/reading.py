"""The `data` section of a config, and the log that it describes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from gymnasium import spaces as gym_spaces
from msgspec import Meta

from valueq.compiled import Array
from valueq.errors import UsageError
from valueq.logs import episodes, features, spellings
from valueq.logs.cells import Cells
from valueq.logs.log import Log, episode_numbers, histories
from valueq.logs.minari_sets import find_data_set, read_data_set
from valueq.logs.spellings import Decimal
from valueq.logs.table import Table
from valueq.spaces import Spaces
from valueq.spaces.schema import (
    MASK_PREFIX,
    ROLES,
    Schema,
    folded,
    mask_columns,
    mask_key,
    to_indexes,
)
from valueq.transitions import TERMINATED

Part = Annotated[float, Meta(ge=0, le=0.9, description="a number from 0 to 0.9")]
# Up to this many, the values of a lone column of whole numbers are each a state of their own.
MOST_NUMBERED_STATES = 10_000


@dataclass
class LogRecipe:
    """Says which columns hold what. A role that is None goes to the column of its own name."""

    file: str
    action: str | None = None
    reward: str | None = None
    episode: str | None = None
    step: str | None = None
    terminated: str | None = None
    truncated: str | None = None
    propensity: str | None = None
    ends: Literal["terminated", "truncated"] | None = None
    features: list[str] | None = None
    ignore: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    decimal: Decimal | None = None
    holdout: Part = 0.0
    reserved: Part = 0.0

    def open(self, usual: Decimal | None = None) -> Table:
        """`usual` is the decimal mark to assume where the numbers leave it open."""
        path = Path(self.file).expanduser()
        if path.is_file():
            return Table(path, path.name, self.decimal, usual)
        return Table(read_data_set(find_data_set(self.file)), path.name)

    def roles(self, table: Table, needed: tuple[str, ...]) -> dict[str, str]:
        """Returns the name of the column that plays each role, where one does."""
        named = {role: name for role in ROLES if (name := getattr(self, role))}
        roles = {role: str(table.find(name, f"data.{role}")) for role, name in named.items()}
        if len({*roles.values()}) < len(roles):
            raise UsageError(f"Each role needs a column of its own, and these are {roles}.")
        for role in ROLES:
            if (name := table.find(role)) and role not in roles and name not in roles.values():
                roles[role] = name
            if role in needed and role not in roles:
                raise UsageError(
                    f"{table.title} has no column {'left for the ' * bool(name)}{role}. Name it "
                    f"with data.{role}=NAME, from among {', '.join(table.names[:30])}."
                )
        return roles


class Reader:
    """Reads a log for a new policy with `history`, or in the terms of a trained policy's `spaces`.

    Afterwards `roles` has the columns by role, `left_out` the reason for each unused column, and
    `order` the row of the table that each row of the log came from.
    """

    def __init__(
        self, recipe: LogRecipe, table: Table, needed: tuple[str, ...] = ("action", "reward")
    ) -> None:
        self.recipe, self.table, self.needed = recipe, table, needed
        self.roles = recipe.roles(table, needed)
        self.masks = [name for name in table.names if folded(name).startswith(MASK_PREFIX)]
        self.left_out: dict[str, str] = {}

    def for_training(self, history: int) -> Log:
        names, classes = self._candidates()
        cells = self._read(names, classes)
        actions, action = cells.actions(self.roles["action"])
        columns = {name: cells.column(name)[self.order] for name in names}
        if self.recipe.features is None:
            self._leave_out_faults(cells, columns, classes, action[self.order], actions)
        names = [name for name in names if name not in self.left_out]
        if not names:
            unused = "".join(f" Left out: {name} ({why})." for name, why in self.left_out.items())
            raise UsageError(
                f"{self.table.title} has no column for the state.{unused} Name some with "
                "data.features=[a,b]."
            )
        labels = {name: cells.classes(name) for name in names if name in classes}
        parts = [(name, _space(columns[name], labels.get(name), len(names))) for name in names]
        space, choices = gym_spaces.Dict(parts), gym_spaces.Discrete(len(actions))
        spaces = Spaces(space, choices, history=history, schema=Schema(names, labels, actions))
        return self._log(spaces, cells, [columns[name] for name in names], action)

    def for_policy(self, spaces: Spaces) -> Log:
        schema = spaces.as_table()
        wanted = self.recipe.features or schema.columns
        if len(wanted) != len(schema.columns):
            raise UsageError(f"data.features must name {len(schema.columns)} columns, in order.")
        names = [str(self.table.find(name, "the policy")) for name in wanted]
        known = {
            name: schema.classes.get(own) for name, own in zip(names, schema.columns, strict=True)
        }
        cells = self._read(names, {name for name in names if known[name]})
        columns = [cells.column(name, known[name])[self.order] for name in names]
        has_actions = "action" in self.needed
        # To be advised on, an episode's newest row needs no action.
        is_open = np.zeros(len(cells), bool)
        is_open[self.order] = (self._ended != 0) & ("reward" not in self.needed)
        name = self.roles.get("action", "")
        action = cells.actions(name, schema.actions, is_open)[1] if has_actions else None
        return self._log(spaces, cells, columns, action)

    def _candidates(self) -> tuple[list[str], set[str]]:
        """Returns the columns that may be the state, and those of them that hold classes."""
        table, recipe = self.table, self.recipe
        ignored, classes, chosen = (
            [str(table.find(name, f"data.{key}")) for name in getattr(recipe, key) or ()]
            for key in ("ignore", "classes", "features")
        )
        for role in ("action", "reward", "terminated", "truncated", "propensity"):
            if self.roles.get(role) in chosen:
                raise UsageError(f"data.features holds {self.roles[role]}, which is the {role}.")
        others = [name for name in table.names if name not in (*self.roles.values(), *self.masks)]
        for name in others:
            distinct, rows = table.sampled_classes(name)
            is_text = table.kinds[name] == "text"
            if name in ignored or (recipe.features is not None and name not in chosen):
                self.left_out[name] = "as asked"
            elif name in chosen or name in classes:
                continue
            elif table.kinds[name] == "date":
                self.left_out[name] = "a date"
            elif fault := features.fault_in_name(name):
                self.left_out[name] = fault
            elif is_text and distinct > min(features.MOST_CLASSES, max(rows / 2, 20)):
                self.left_out[name] = "an identifier, or free text"
            elif not distinct:
                self.left_out[name] = "empty"
        names = list(dict.fromkeys(chosen)) or [
            name for name in others if name not in self.left_out
        ]
        return names, {name for name in names if table.kinds[name] == "text" or name in classes}

    def _read(self, names: list[str], classes: set[str]) -> Cells:
        """Reads all that is needed in one pass, and puts the rows in order."""
        table, roles = self.table, self.roles
        wanted = {("state", name): table.number(name) for name in names if name not in classes}
        wanted |= {("labels", name): table.key(name) for name in classes}
        for name in self.masks:
            wanted["flags", name] = spellings.flag(table.text(name))
        if "action" in self.needed:
            wanted["labels", roles["action"]] = table.key(roles["action"])
            wanted |= episodes.expressions(table, roles)
        if "reward" in self.needed:
            for name in filter(None, map(roles.get, ("reward", "propensity"))):
                wanted["number", name] = table.number(name)
        cells = Cells(table, wanted)
        if "action" in self.needed:
            ends = self.recipe.ends or (None if "reward" in self.needed else "truncated")
            self.order, self._name, self._ended = episodes.arrange(cells, roles, ends)
        else:
            self.order = np.arange(len(cells))
            self._name, self._ended = self.order, np.ones(len(cells), np.int8)
        return cells

    def _leave_out_faults(
        self,
        cells: Cells,
        columns: dict[str, Array],
        classes: set[str],
        action: Array,
        labels: list,
    ) -> None:
        chances = self._propensities(cells)
        rows = features.Rows(
            self.roles["action"],
            action,
            None if isinstance(labels[0], str) else np.array(labels, np.float32)[action],
            cells.numbers(self.roles["reward"])[self.order],
            episode_numbers(self._ended),
            self._ended == TERMINATED,
            1.0 if chances is None else float(chances.min()),
        )
        asked = {self.table.find(name) for name in self.recipe.classes}
        unsure = {name: each for name, each in columns.items() if name not in asked}
        self.left_out |= features.faults_in_values(unsure, classes, rows)

    def _propensities(self, cells: Cells) -> Array | None:
        if "reward" not in self.needed or not (name := self.roles.get("propensity")):
            return None
        chances = cells.numbers(name)
        cause = "{} is no chance of an action that was taken, which is above 0 and at most 1."
        cells.require((chances > 0) & (chances <= 1 + 1e-6), name, cause)
        return chances

    def _log(self, spaces: Spaces, cells: Cells, columns: list[Array], action: Array | None) -> Log:
        order, ended, rows = self.order, self._ended, np.arange(len(cells))
        obs = np.column_stack(columns)
        to_indexes(obs, spaces.single)
        legal = self._legal(spaces.as_table(), cells, action if "reward" in self.needed else None)
        step = rows - np.maximum.accumulate(np.where(np.roll(ended, 1), rows, 0))
        action = np.zeros_like(rows) if action is None else action[order]
        has_rewards, chances = "reward" in self.needed, self._propensities(cells)
        return Log(
            spaces,
            histories(spaces, obs, action, step),
            action.astype(np.int32),
            cells.numbers(self.roles["reward"])[order] if has_rewards else np.zeros(len(rows)),
            legal[order],
            ended,
            step.astype(np.int32),
            self._name,
            None if chances is None else chances[order],
        )

    def _legal(self, schema: Schema, cells: Cells, action: Array | None) -> Array:
        legal = np.ones((len(cells), len(schema.actions)), bool)
        by_letters = {mask_key(name): name for name in self.masks}
        names = [
            self.table.find(n) or by_letters.get(mask_key(n)) for n in mask_columns(schema.actions)
        ]
        for index, name in enumerate(names):
            if name:
                legal[:, index] = cells.flags(name)
            if name and action is not None:
                is_fine = legal[:, index] | (action != index)
                cells.require(is_fine, name, "{} forbids the action that was taken.")
        if any(names):
            cause = "no action that the policy knows is allowed."
            cells.require(legal.sum(axis=1) > 0, next(filter(None, names)), cause)
        for name in set(self.masks) - set(names):
            self.left_out[name] = f"no row took the action {name[len(MASK_PREFIX) :]}"
        return legal


def _space(values: Array, labels: list[str] | None, columns: int) -> gym_spaces.Space:
    """A lone column of whole numbers often numbers the states, in an order that means nothing."""
    if labels:
        return gym_spaces.Discrete(len(labels))
    low, high = values.min(), values.max()
    if not (values == np.rint(values)).all() or max(-low, high) > 2**24:
        return gym_spaces.Box(low, high, (), np.float32)
    if columns == 1 and high - low < MOST_NUMBERED_STATES:
        return gym_spaces.Discrete(int(high - low) + 1, start=int(low))
    return gym_spaces.Box(int(low), int(high), (), np.int64)
