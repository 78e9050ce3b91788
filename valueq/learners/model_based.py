"""DQN on imagined outcomes: states and actions come from replay, and all else from a model."""

from dataclasses import dataclass

from valueq.compiled import Array
from valueq.errors import UsageError
from valueq.learners import Report
from valueq.learners.gradient import GradientQ
from valueq.models.dynamics import Dynamics
from valueq.transitions import Transitions


@dataclass(kw_only=True)
class ModelBasedQ(GradientQ):
    model: Dynamics

    STATE = (*GradientQ.STATE, "model")

    def __post_init__(self) -> None:
        if self.n_step > 1 or self.bonus:
            raise UsageError(
                "The model predicts one step, with no bonus. For those, use algo=ddqn."
            )
        super().__post_init__()

    def calibrate(self, experience: Transitions) -> None:
        super().calibrate(experience)
        self.model.calibrate(experience)

    def replayed(self, slots: Array) -> Transitions:
        batch = super().replayed(slots)
        self.model.learn(batch, 1 - self.share_done())
        self.model.imagine(batch)
        return batch

    def report(self) -> Report:
        return super().report() | {"train/model_error": self.model.loss}
