"""Translation between an environment's own spaces and the arrays that learners use."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym

from valueq.spaces.actions import Actions
from valueq.spaces.description import describe, restore
from valueq.spaces.observations import Observations

__all__ = ["Actions", "Observations", "Spaces"]


class Spaces:
    """What a policy sees and what it can do.

    `wrappers` names those that lie between the policy and the environment, innermost first.
    """

    def __init__(
        self,
        observation_space: gym.Space,
        action_space: gym.Space,
        action_bins: int | None = None,
        horizon: int | None = None,
        wrappers: Sequence[str] = (),
        stacked_frames: int = 1,
    ) -> None:
        self.wrappers = list(wrappers)
        self.observations = Observations(observation_space, horizon)
        self.actions = Actions(action_space, action_bins)
        # How many frames an observation stacks on its first axis, for replay to store each once.
        first = self.observations.fields[0]
        is_alone = first.size * first.dtype.itemsize == self.observations.width
        is_stack = first.is_image and is_alone and first.shape[0] == stacked_frames
        self.stacked_frames = stacked_frames if is_stack else 1

    def describe(self) -> dict[str, Any]:
        return {
            "observations": describe(self.observations.space),
            "actions": describe(self.actions.space),
            "action_bins": self.actions.bins,
            "horizon": self.observations.horizon,
        } | ({"wrappers": self.wrappers} if self.wrappers else {})

    @classmethod
    def restore(cls, description: dict[str, Any]) -> "Spaces":
        return cls(
            restore(description["observations"]),
            restore(description["actions"]),
            description["action_bins"],
            description["horizon"],
            description.get("wrappers", ()),
        )
