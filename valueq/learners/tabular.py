"""Q-learning on a table, one transition at a time, with its double and Dyna forms."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from valueq.bellman.targets import td_target
from valueq.compiled import Array, entry_point, kernel
from valueq.errors import RunError, UsageError
from valueq.explore.bonuses import Novelty
from valueq.explore.dithering import Dithering
from valueq.learners import Learner, Report
from valueq.learners.tally import Tally, record
from valueq.models.counted import CountedModel, imagine
from valueq.settings import CountOrZero, PositiveShare, Share
from valueq.spaces import Spaces
from valueq.spaces.grid import timed_cell
from valueq.transitions import Transitions
from valueq.values import QFunction, table
from valueq.values.features import Features, OneHot

# The layers of `tables`: Q to act on, then an estimate and its visit counts, then its twin's.
ACTING, FIRST, SECOND = 0, 1, 3


@dataclass
class TabularQ(Learner):
    """Q(s, a) += lr / n(s, a)^lr_power * (target - Q(s, a))  (Watkins 1989)

    With `double`, a coin picks one of two tables to update: it picks the next action, and the
    other values it (van Hasselt 2010). Acting uses their mean.
    """

    spaces: Spaces
    rng: np.random.Generator
    features: Features
    explore: Dithering
    lr: PositiveShare
    lr_power: Share
    double: bool = False
    bonus: Novelty | None = None

    STATE: ClassVar[tuple[str, ...]] = ("tables", "tally", "updates", "rng", "unitless")

    def __post_init__(self) -> None:
        if not isinstance(self.features, OneHot):
            raise UsageError("A table takes features=one_hot. For others, use algo=linear_q.")
        layers = 5 if self.double else 3
        self.tables = np.zeros((layers, *table.zeros(self.features, self.spaces, layers).shape))
        self.acting = table.Table(self.features, self.tables[ACTING])
        self.tally = Tally()
        self.unitless = bool(self.bonus and not self.bonus.size())
        self._by_number = self.spaces.observations.classes.tolist() == [len(self.acting.q)]
        self._learn: Callable[..., bool] | None = None
        self._single_rows = self.acting.q[:, None]

    def act(self, obs: Array, legal: Array) -> Array:
        if self._by_number and len(obs) == 1:  # The observation is the row: no kernel is needed.
            return self.explore.choose(self._single_rows[int(obs.item())], legal)
        return self.explore.choose(self.acting.values(obs), legal)

    def learn(self, block: Transitions) -> None:
        rewards = block.reward
        if self.bonus:
            if self.unitless and (unit := self.bonus.size()):  # So far, Q holds bonuses alone.
                self.tables[[ACTING, *range(FIRST, len(self.tables), 2)]] *= unit
                self.unitless = False
            self.bonus.observe(block)
            rewards = rewards + self.bonus.rewards(block)
        layer = SECOND if self.double and self.rng.random() < 0.5 else FIRST
        arguments = (self.acting.axes, self.tables, layer, self.lr, self.lr_power,
                     self.tally.totals, block.obs, block.action, rewards, block.discount,
                     block.next_obs, block.next_legal)  # fmt: skip
        self._learn = self._learn or entry_point(_learn, *arguments)
        finite = self._learn(*arguments)
        self.updates += len(rewards)
        if not finite:
            raise RunError(f"the TD error is not finite on update {self.updates}")

    def estimate(self) -> QFunction:
        tried = self.tables[FIRST + 1 :: 2].sum(axis=0) > 0
        return table.Table(self.acting.features, table.prefer_tried(self.acting.q, tried))

    def report(self) -> Report:
        return (
            self.tally.report()
            | self.explore.report()
            | (self.bonus.report() if self.bonus else {})
        )


@dataclass(kw_only=True)
class DynaQ(TabularQ):
    """After each real step, replays tried pairs through the counted model (Sutton 1990).

    The model draws outcomes by their frequency, so it also suits random environments.
    """

    gamma: Share
    planning_steps: CountOrZero

    STATE = (*TabularQ.STATE, "model")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bonus or self.double or self.spaces.observations.horizon:
            raise UsageError("Dyna takes no bonus, double table or horizon. Use algo=q_learning.")
        self.model = CountedModel(self.acting.features.grid, self.spaces.actions.count)

    def learn(self, block: Transitions) -> None:
        super().learn(block)
        model = self.model
        model.add(block)
        uniforms = self.rng.random((self.planning_steps * len(block.records), 2))
        _plan(self.tables, self.lr, self.lr_power, self.gamma, model.pairs, model.outcomes,
              model.legal, model.tried, model.used[1], uniforms)  # fmt: skip
        self.updates += len(uniforms)


@kernel
def _update(
    tables: Array,
    own: int,
    lr: float,
    power: float,
    state: int,
    action: int,
    reward: float,
    discount: float,
    successor: int,
    legal: Array,
) -> float:
    """Returns the TD error."""
    other = FIRST + SECOND - own if len(tables) > SECOND else own
    target = td_target(reward, discount, tables[own, successor], tables[other, successor], legal)
    error = target - tables[own, state, action]
    tables[own + 1, state, action] += 1
    tables[own, state, action] += lr / tables[own + 1, state, action] ** power * error
    tables[ACTING, state, action] = (tables[own, state, action] + tables[other, state, action]) / 2
    return error


@kernel
def _learn(
    axes: Array,
    tables: Array,
    own: int,
    lr: float,
    power: float,
    totals: Array,
    obs: Array,
    actions: Array,
    rewards: Array,
    discounts: Array,
    next_obs: Array,
    next_legal: Array,
) -> bool:
    """Returns whether every error was finite."""
    for row in range(len(actions)):
        state, successor = timed_cell(axes, obs[row]), timed_cell(axes, next_obs[row])
        value = tables[own, state, actions[row]]
        error = _update(tables, own, lr, power, state, actions[row], rewards[row], discounts[row],
                        successor, next_legal[row])  # fmt: skip
        record(totals, 0.5 * error * error, value, error)
        if not np.isfinite(error):
            return False
    return True


@kernel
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
        state, action = divmod(pair, legal.shape[1])
        _update(tables, FIRST, lr, power, state, action, reward, 0.0 if ends else gamma,
                successor, legal[successor])  # fmt: skip
