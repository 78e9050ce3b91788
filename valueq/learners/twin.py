"""Double Q-learning with two networks, each with a target of its own."""

from dataclasses import dataclass

from valueq.compiled import Array
from valueq.learners.gradient import GradientQ
from valueq.values import QFunction
from valueq.values.blend import Blend


@dataclass(kw_only=True)
class TwinQ(GradientQ):
    """Each learns from batches of its own. The twin's target picks the next action, and its own
    target values it. Acting uses their mean."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.twin = self.build_online()
        self.nets.append(self.twin)
        self.twin_frozen = self.target_for(self.twin)

    def update(self) -> None:
        self.train(self.online, self.twin_frozen, self.frozen)
        self.train(self.twin, self.frozen, self.twin_frozen)

    def acting_values(self, obs: Array) -> Array:
        return (self.online.values(obs) + self.twin.values(obs)) / 2

    def estimate(self) -> QFunction:
        return Blend([(0.5, self.online.noiseless()), (0.5, self.twin.noiseless())])
