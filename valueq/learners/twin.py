"""Double Q-learning with two networks, each with a target of its own."""

from dataclasses import dataclass

from valueq.learners.dqn import GradientQ, Networks
from valueq.qfunctions import QFunction
from valueq.qfunctions.blend import Blend


@dataclass(kw_only=True)
class TwinQ(GradientQ):
    """Each learns from batches of its own. The twin's target picks the next action, and its own
    target values it. Acting uses their mean."""

    def build_networks(self) -> tuple[list[Networks], QFunction]:
        ([one], _), ([other], _) = super().build_networks(), super().build_networks()
        twins = [one._replace(picker=other.frozen), other._replace(picker=one.frozen)]
        return twins, Blend([(0.5, each.online) for each in twins])

    def without_noise(self) -> QFunction:
        return Blend([(0.5, each.online.noiseless()) for each in self.networks])
