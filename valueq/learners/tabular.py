"""Temporal-difference learning on a table: Q-learning, SARSA and their relatives."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import numpy as np

from valueq.bellman.targets import NO_ACTION
from valueq.compiled import Array, entry_point
from valueq.errors import RunError, UsageError
from valueq.explore.bonuses import Novelty
from valueq.explore.dithering import Exploration
from valueq.learners import Learner, Report, table_updates
from valueq.learners.backups import Backup, Greedy
from valueq.learners.starting import Start
from valueq.learners.table_updates import ACTING, FIRST, SECOND
from valueq.learners.tally import Tally
from valueq.learners.traces import Traces
from valueq.qfunctions import QFunction, in_batches
from valueq.qfunctions.features import OneHot
from valueq.qfunctions.table import Table, just_below, prefer_tried
from valueq.replay.window import Window
from valueq.settings import PositiveShare, Share, Size
from valueq.spaces import Spaces
from valueq.transitions import Transitions

# An earlier policy's values count as this many visits, lest the first sample overwrite them.
INHERITED_VISITS = 100


@dataclass(slots=True)  # Python reads over 30 attributes slowly without slots.
class TabularQ(Learner):
    """Q(s, a) += lr / n(s, a)^lr_power * (target - Q(s, a)), where `backup` gives the target.

    With `double`, a coin picks one of two tables to update: it picks the next action, and the
    other values it (van Hasselt 2010). Acting uses their mean.
    """

    spaces: Spaces
    rng: np.random.Generator
    copies: int
    features: OneHot
    explore: Exploration
    gamma: Share
    lr: PositiveShare
    lr_power: Share
    backup: Backup = field(default_factory=lambda: Greedy(picks="online"))
    n_step: Size = 1
    trace_decay: Share = 0.0
    double: bool = False
    bonus: Novelty | None = None

    STATE: ClassVar[tuple[str, ...]] = (
        "tables", "window", "traces", "tally", "updates", "rng", "unitless"
    )  # fmt: skip

    def __post_init__(self) -> None:
        if self.trace_decay and (self.double or self.n_step > 1):
            raise UsageError("algo.trace_decay needs a single table and algo.n_step=1.")
        layers = 5 if self.double else 3
        self.tables = np.zeros((layers, *Table.zeros(self.features, layers).q.shape))
        self.views: list[Any] = [Table(self.features, layer) for layer in self.tables]
        self.acting = self.views[ACTING]
        self.traces = self.window = None
        if self.trace_decay:
            self.traces = Traces(self.acting.q.size, self.copies, self.gamma, self.trace_decay)
        self.needs_next_action = bool(self.traces or self.backup.NEEDS_NEXT_ACTION)
        if self.needs_next_action or self.n_step > 1:
            self.window = Window(self.spaces, self.copies, self.n_step, self.needs_next_action)
        self.need = "own actions" if self.traces or self.n_step > 1 else "transitions"
        self.tally = Tally()
        self.unitless = bool(self.bonus and not self.bonus.size())
        # The plain maximum is taken inside the update's kernel, which saves a fifth of a step.
        is_maximum = type(self.backup) is Greedy and (
            self.backup.picks == "online" or not self.double
        )
        self._is_plain = is_maximum and not self.traces
        self._no_targets, self._paid = np.empty(0), Transitions.zeros(1, self.spaces)
        self._table = self.acting.axes, self.tables, self.lr, self.lr_power, self.tally.totals
        self._kernel: Callable[..., float] = table_updates.learn
        self._prepare_for(Transitions.zeros(2, self.spaces))  # Fields of two rows have strides.
        self._kernel = entry_point(self._kernel, *self._visit.args, FIRST, self._no_targets)
        self._by_number = self.spaces.observations.classes.tolist() == [len(self.acting.q)]
        self._single_rows = self.acting.q[:, None]

    def act(self, obs: Array, legal: Array) -> Array:
        if self._by_number and len(obs) == 1:  # The observation is the row: no kernel is needed.
            return self.explore.choose(self._single_rows[int(obs.item())], legal)
        return self.explore.choose(self.acting.values(obs), legal)

    def learn(self, block: Transitions) -> None:
        batch = self._with_bonus(block, self.bonus) if self.bonus else block
        if self.window:
            if (whole := self.window.push(batch)) is None:
                return
            batch = self._with_next_actions(whole) if self.needs_next_action else whole
        own = SECOND if self.double and self.rng.random() < 0.5 else FIRST
        targets = self._no_targets if self._is_plain else self._targets(batch, own)
        if self.traces:
            kept = self.backup.keeps_trace(batch, self.views[own])
            error = self.traces.learn(self._table, own, batch, targets, kept)
        else:
            if batch is not self._batch:  # Most sources fill the same block again and again.
                self._prepare_for(batch)
            error = self._visit(own, targets)
        self.updates += len(batch.reward)
        if not math.isfinite(error):
            raise RunError(f"the TD error is not finite on update {self.updates}")

    def estimate(self) -> QFunction:
        tried = self.tables[FIRST + 1 :: 2].sum(axis=0) > 0
        return Table(self.acting.features, prefer_tried(self.acting.q, tried))

    def report(self) -> Report:
        bonus = self.bonus.report() if self.bonus else {}
        return self.tally.report() | self.explore.report() | bonus

    def start_from(self, start: Start) -> None:
        q = in_batches(start.q, self.features.grid.centres())
        lowest = np.where(np.isfinite(q), q, np.inf).min(axis=1, keepdims=True)
        self.tables[[ACTING, *range(FIRST, len(self.tables), 2)]] = np.maximum(
            q, just_below(lowest)
        )
        self.tables[FIRST + 1 :: 2] = INHERITED_VISITS
        self.unitless = False

    def cut_episodes(self) -> None:
        for part in (self.window, self.traces):
            if part:
                part.cut_episodes()

    def _targets(self, batch: Transitions, own: int) -> Array:
        other = FIRST + SECOND - own if self.double else own
        targets = np.array(self.backup.targets(batch, self.views[own], self.views[other]), float)
        if targets.shape != batch.reward.shape:
            raise RunError(
                f"the backup gave targets of shape {targets.shape} for {len(batch)} rows"
            )
        return targets

    def _prepare_for(self, batch: Transitions) -> None:
        """Binds the kernel to a batch's fields."""
        fields = (batch.obs, batch.action, batch.reward, batch.discount, batch.next_obs,
                  batch.next_legal)  # fmt: skip
        self._batch, self._visit = batch, partial(self._kernel, *self._table, *fields)

    def _with_bonus(self, block: Transitions, bonus: Novelty) -> Transitions:
        """Returns a copy, since the block itself also goes into the run's measurements."""
        if self.unitless and (unit := bonus.size()):  # So far, Q holds bonuses alone.
            self.tables[[ACTING, *range(FIRST, len(self.tables), 2)]] *= unit
            if self.window:
                self.window.rescale(unit)
            self.unitless = False
        bonus.observe(block)
        if len(self._paid.reward) != len(block.reward):
            self._paid = Transitions.zeros(len(block), self.spaces)
        self._paid.bytes[:] = block.bytes
        self._paid.reward += bonus.rewards(block)
        return self._paid

    def _with_next_actions(self, batch: Transitions) -> Transitions:
        """Has the exploring rule draw a next action where an episode ended without one."""
        if NO_ACTION in batch.next_action.tolist():
            rows = batch.next_action == NO_ACTION
            drawn = self.explore.choose(self.acting.values(batch.next_obs), batch.next_legal)
            batch.next_action[rows] = drawn[rows]
        return batch
