"""How far an n-step return reaches: less far as the run goes on, and not past exploration."""

from collections.abc import Callable

import numpy as np

from valueq.bellman.targets import best_action
from valueq.compiled import Array, kernel_in_place
from valueq.qfunctions import QFunction
from valueq.replay.ring import Ring
from valueq.transitions import Transitions

# The share of a run over which the number of steps falls.
ANNEALED = 0.8


def annealed(start: int, final: int, share_left: Callable[[], float]) -> Callable[[], int]:
    """Returns a function that gives n, which falls geometrically from `start` to `final`.

    Long returns carry a reward back quickly, and short ones have less noise and bias (Schwarzer
    et al. 2023).
    """
    return lambda: round(start * (final / start) ** min((1 - share_left()) / ANNEALED, 1))


class Cutter:
    """Stops returns before each action that is not greedy for `q`. What follows such an action says
    little about the greedy policy (Watkins 1989).

    A learner that acts on `q` should act on this instead, which saves a second pass.
    """

    def __init__(self, q: QFunction) -> None:
        self.q = q
        self._acted_on: list[Array] = []

    def values(self, obs: Array) -> Array:
        self._acted_on.append(values := self.q.values(obs))
        return values

    def cut(self, ring: Ring, block: Transitions) -> None:
        """Takes the ring's newest block."""
        actions, given, self._acted_on = ring.spaces.actions, self._acted_on, []
        # A copy that skips a turn has values and no step.
        is_matched = given and sum(map(len, given)) == len(block)
        q = np.concatenate(given) if is_matched else self.q.values(block.obs)
        _cut(ring.following, ring.stored.next_legal, ring.added, len(ring.open_steps), q,
             actions.outputs_of(block.action), actions.heads)  # fmt: skip


@kernel_in_place
def _cut(
    following: Array, legal: Array, added: int, copies: int, q: Array, taken: Array, heads: Array
) -> None:
    """Unlinks each step from a next one whose action is worse than the best that it allowed.

    `q` and `taken` are the newest block's, and `legal` holds each slot's next mask.
    """
    first = added - len(q)
    # Copies may skip turns, hence the 2.
    for step in range(max(first - 2 * copies, added - len(following), 0), added):
        slot = step % len(following)
        row = step + following[slot] - first
        if not following[slot] or row < 0:
            continue
        for head in range(len(heads) - 1):
            start, end = heads[head], heads[head + 1]
            best = start + best_action(q[row, start:end], legal[slot, start:end])
            if q[row, taken[row, head]] < q[row, best]:
                following[slot] = 0
