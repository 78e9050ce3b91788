"""Replacing eligibility traces (Singh and Sutton 1996), as a short list for each environment."""

import math

import numpy as np

from valueq.compiled import Array, kernel_in_place
from valueq.learners.table_updates import move, visit
from valueq.learners.tally import record
from valueq.machine import require_memory
from valueq.spaces.grid import timed_cell
from valueq.transitions import Transitions

# A trace below this is dropped, so that a step's cost does not grow with the table.
NEGLIGIBLE = 1e-4


class Traces:
    """Passes each TD error back to the pairs that led to it, by (gamma * lambda)^steps."""

    STATE = ("pairs", "weights", "lengths")

    def __init__(self, table_size: int, copies: int, gamma: float, decay: float) -> None:
        self.fading = gamma * decay
        life = math.log(NEGLIGIBLE, max(self.fading, NEGLIGIBLE)) if self.fading < 1 else math.inf
        room = int(min(life + 3, table_size))
        require_memory("algo.trace_decay", copies * room, 16)
        self.pairs, self.weights = np.zeros((copies, room), np.int64), np.zeros((copies, room))
        self.lengths = np.zeros(copies, np.int64)

    def learn(
        self,
        table: tuple[Array, Array, float, float, Array],
        own: int,
        batch: Transitions,
        targets: Array,
        kept: Array,
    ) -> float:
        """Updates the table, given as the first arguments of `table_updates.learn`.

        `kept` says whether the traces pass each row's next action. Returns the sum of the errors.
        """
        fading = self.fading * (kept & (batch.ended == 0))
        return _learn(*table, own, batch.obs, batch.action, batch.env_index, targets, fading,
                      self.pairs, self.weights, self.lengths)  # fmt: skip

    def cut_episodes(self) -> None:
        self.lengths.fill(0)


@kernel_in_place
def _learn(
    axes: Array,
    tables: Array,
    lr: float,
    power: float,
    totals: Array,
    own: int,
    obs: Array,
    actions: Array,
    env_index: Array,
    targets: Array,
    fading: Array,
    all_pairs: Array,
    all_weights: Array,
    lengths: Array,
) -> float:
    total, width = 0.0, tables.shape[2]
    for row in range(len(actions)):
        env, state = env_index[row], timed_cell(axes, obs[row])
        pairs, weights = all_pairs[env], all_weights[env]
        error = visit(tables, own, lr, power, state, actions[row], targets[row])
        record(totals, 0.5 * error * error, targets[row] - error, error)
        pair, kept = state * width + actions[row], 0
        for entry in range(lengths[env]):
            earlier, weight = pairs[entry], weights[entry]
            if earlier != pair:
                move(tables, own, lr, power, earlier // width, earlier % width, weight * error)
                pairs[kept], weights[kept] = earlier, weight * fading[row]
                kept += weights[kept] > NEGLIGIBLE
        pairs[kept], weights[kept] = pair, fading[row]
        lengths[env] = kept + (fading[row] > NEGLIGIBLE)
        total += error
    return total
