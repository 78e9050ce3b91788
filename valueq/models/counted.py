"""The model that counting gives: each pair's mean reward and the frequency of each outcome."""

import numpy as np

from valueq.compiled import Array, kernel, kernel_in_place
from valueq.machine import require_memory
from valueq.mdp.finite import FiniteMDP
from valueq.spaces.grid import Grid, cell
from valueq.transitions import TERMINATED, Transitions

# A pair's distinct outcomes form a linked list in `outcomes`, whose row 0 stands for "no more".
SUCCESSOR, ENDS, COUNT, FOLLOWING = range(4)
# For each pair.
VISITS, REWARD_SUM, HEAD = range(3)
# The entries of `used`: how many rows of `outcomes`, and of `tried`, are filled.
OUTCOMES, TRIED = range(2)


class CountedModel:
    """Counts transitions. It grows with the distinct outcomes seen, not with their number."""

    STATE = ("pairs", "outcomes", "legal", "tried", "used")

    def __init__(self, grid: Grid, actions: int) -> None:
        require_memory("The counted model", grid.count, 80 * actions)
        self.grid = grid
        self.actions = actions
        self.pairs = np.zeros((grid.count * actions, 3))
        self.outcomes = np.zeros((1024, 4), np.int64)
        self.legal = np.ones((grid.count, actions), bool)
        self.tried = np.zeros(len(self.pairs), np.int64)  # The pairs seen, in order of arrival.
        self.used = np.zeros(2, np.int64)

    @property
    def visits(self) -> Array:
        return self.pairs[:, VISITS].reshape(-1, self.actions)

    def clear(self) -> None:
        self.pairs[:] = self.used[:] = 0

    def add(self, block: Transitions) -> None:
        if self.used[OUTCOMES] + len(block.records) >= len(self.outcomes):
            self.outcomes = np.pad(self.outcomes, ((0, len(self.outcomes) + len(block)), (0, 0)))
        _count(self.grid.axes, self.pairs, self.outcomes, self.legal, self.tried, self.used,
               block.obs, block.action, block.reward, block.next_obs, block.next_legal,
               block.ended)  # fmt: skip

    def mdp(self, ridge: float = 0.0) -> FiniteMDP:
        """Returns the MDP whose probabilities are counts over (visits + `ridge`).

        An untried pair has no outcomes and no reward.
        """
        rewards, first, successor, probability, ends = _export(
            self.pairs, self.outcomes, self.used[OUTCOMES], ridge
        )
        rewards = rewards.reshape(self.legal.shape)
        return FiniteMDP(rewards, self.legal, np.empty(0), first, successor, probability, ends)


@kernel_in_place
def _count(
    axes: Array,
    pairs: Array,
    outcomes: Array,
    legal: Array,
    tried: Array,
    used: Array,
    obs: Array,
    actions: Array,
    rewards: Array,
    next_obs: Array,
    next_legal: Array,
    ended: Array,
) -> None:
    for row in range(len(actions)):
        pair = cell(axes, obs[row]) * legal.shape[1] + actions[row]
        successor, ends = cell(axes, next_obs[row]), ended[row] == TERMINATED
        for action in range(0 if ends else legal.shape[1]):
            legal[successor, action] = next_legal[row, action]
        if pairs[pair, VISITS] == 0:
            tried[used[TRIED]] = pair
            used[TRIED] += 1
        pairs[pair, VISITS] += 1
        pairs[pair, REWARD_SUM] += rewards[row]
        at = int(pairs[pair, HEAD])
        while at and (outcomes[at, SUCCESSOR] != successor or outcomes[at, ENDS] != ends):
            at = outcomes[at, FOLLOWING]
        if not at:
            used[OUTCOMES] = at = used[OUTCOMES] + 1
            outcomes[at, SUCCESSOR], outcomes[at, ENDS], outcomes[at, COUNT] = successor, ends, 0
            outcomes[at, FOLLOWING], pairs[pair, HEAD] = pairs[pair, HEAD], at
        outcomes[at, COUNT] += 1


@kernel_in_place
def imagine(pairs: Array, outcomes: Array, pair: int, uniform: float) -> tuple[float, int, bool]:
    """Returns a tried pair's mean reward, a successor drawn by its counts, and whether it ends."""
    at, rest = int(pairs[pair, HEAD]), uniform * pairs[pair, VISITS]
    while rest >= outcomes[at, COUNT] and outcomes[at, FOLLOWING]:
        rest -= outcomes[at, COUNT]
        at = outcomes[at, FOLLOWING]
    reward = pairs[pair, REWARD_SUM] / pairs[pair, VISITS]
    return reward, outcomes[at, SUCCESSOR], outcomes[at, ENDS] != 0


@kernel
def _export(pairs: Array, outcomes: Array, used: int, ridge: float) -> tuple[Array, ...]:
    rewards, first = np.zeros(len(pairs)), np.zeros(len(pairs) + 1, np.int64)
    successor, probability = np.empty(used, np.uint32), np.empty(used)
    ends = np.empty(used, np.bool_)
    row = 0
    for pair in range(len(pairs)):
        at, total = int(pairs[pair, HEAD]), pairs[pair, VISITS] + ridge
        if at:
            rewards[pair] = pairs[pair, REWARD_SUM] / total
        while at:
            successor[row], ends[row] = outcomes[at, SUCCESSOR], outcomes[at, ENDS]
            probability[row] = outcomes[at, COUNT] / total
            at, row = outcomes[at, FOLLOWING], row + 1
        first[pair + 1] = row
    return rewards, first, successor, probability, ends
