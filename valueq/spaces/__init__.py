"""Translation between an environment's own spaces and the arrays that learners use."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import gymnasium as gym
import msgspec

from valueq.spaces.actions import Actions, FactoredActions
from valueq.spaces.components import Components
from valueq.spaces.description import describe, restore
from valueq.spaces.history import History
from valueq.spaces.observations import Observations
from valueq.spaces.schema import Schema

__all__ = ["Actions", "Observations", "Spaces"]


class Spaces:
    """What a policy sees and what it can do.

    `single` is one observation of the environment's. `observations` is what a Q-function takes:
    the same, or with a `history`, several and the actions between them.
    `wrappers` names those that lie between the policy and the environment, innermost first.
    A policy that learned from a table has a `schema`, by which it takes rows and gives labels.
    """

    def __init__(
        self,
        observation_space: gym.Space,
        actions: gym.Space | Actions,
        horizon: int | None = None,
        history: int = 1,
        wrappers: Sequence[str] = (),
        stacked_frames: int = 1,
        schema: Schema | None = None,
    ) -> None:
        self.schema = schema
        self.wrappers = list(wrappers)
        self.single = single = Observations(observation_space, horizon)
        self.actions = actions if isinstance(actions, Actions) else Actions(Components(actions))
        self.history = History(single, self.actions, history) if history > 1 else None
        self.observations = self.history.rows if self.history else single
        # How many frames an observation stacks on its first axis, for replay to store each once.
        first = single.fields[0]
        is_alone = first.size * first.dtype.itemsize == single.width
        is_stack = first.is_image and is_alone and first.shape[0] == stacked_frames
        self.stacked_frames = stacked_frames if is_stack else 1

    def as_table(self) -> Schema:
        return self.schema or Schema.of(self.single, self.actions)

    def column_name(self, column: int) -> str:
        return (
            self.schema.columns[column]
            if self.schema
            else self.single.column_name(column).rpartition(" (")[0]
        )

    def describe(self) -> dict[str, Any]:
        components = self.actions.components
        where_they_apply = {
            "action_levels": components.levels,
            "factored": self.actions.factored,
            "history": self.history and self.history.length,
            "wrappers": self.wrappers,
            "schema": self.schema and asdict(self.schema),
        }
        return {
            "observations": describe(self.single.space),
            "actions": describe(components.space),
            "action_bins": components.bins,
            "horizon": self.single.horizon,
        } | {key: value for key, value in where_they_apply.items() if value}

    @classmethod
    def restore(cls, description: dict[str, Any]) -> Spaces:
        bins, levels = description["action_bins"], description.get("action_levels")
        components = Components(restore(description["actions"]), bins, levels)
        return cls(
            restore(description["observations"]),
            (FactoredActions if description.get("factored") else Actions)(components),
            description["horizon"],
            description.get("history", 1),
            description.get("wrappers", ()),
            schema=msgspec.convert(description.get("schema"), Schema | None),
        )
