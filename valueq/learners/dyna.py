"""Dyna-Q (Sutton 1990): Q-learning that also replays a counted model."""

from dataclasses import dataclass

from valueq.bellman.targets import td_target
from valueq.compiled import Array, kernel_in_place
from valueq.errors import UsageError
from valueq.learners.backups import Greedy
from valueq.learners.table_updates import FIRST, visit
from valueq.learners.tabular import TabularQ
from valueq.models.counted import TRIED, CountedModel, imagine
from valueq.settings import CountOrZero
from valueq.transitions import Transitions


@dataclass(kw_only=True)
class DynaQ(TabularQ):
    """After each real step, it updates `planning_steps` tried pairs on outcomes from the model.

    The model draws outcomes by their frequency, so it also suits random environments.
    """

    planning_steps: CountOrZero

    STATE = (*TabularQ.STATE, "model")

    def __post_init__(self) -> None:
        super().__post_init__()
        is_greedy = type(self.backup) is Greedy
        if self.bonus or self.double or self.spaces.observations.horizon or not is_greedy:
            raise UsageError(
                "Dyna takes no bonus, double table, horizon or other backup. Use algo=q_learning."
            )
        self.model = CountedModel(self.acting.features.grid, self.spaces.actions.count)

    def learn(self, block: Transitions) -> None:
        super().learn(block)
        model = self.model
        model.add(block)
        uniforms = self.rng.random((self.planning_steps * len(block.records), 2))
        _plan(self.tables, self.lr, self.lr_power, self.gamma, model.pairs, model.outcomes,
              model.legal, model.tried, model.used[TRIED], uniforms)  # fmt: skip
        self.updates += len(uniforms)


@kernel_in_place
def _plan(
    tables: Array,
    lr: float,
    power: float,
    gamma: float,
    pairs: Array,
    outcomes: Array,
    legal: Array,
    tried: Array,
    count: int,
    uniforms: Array,
) -> None:
    for row in range(len(uniforms)):
        pair = tried[int(uniforms[row, 0] * count)]
        reward, successor, ends = imagine(pairs, outcomes, pair, uniforms[row, 1])
        next_q = tables[FIRST, successor]
        target = td_target(reward, 0.0 if ends else gamma, next_q, next_q, legal[successor])
        visit(tables, FIRST, lr, power, pair // legal.shape[1], pair % legal.shape[1], target)
