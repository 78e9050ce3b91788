"""How far an n-step return reaches: less far as the run goes on, and not past exploration."""

from collections.abc import Callable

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


def cut_at_exploration(ring: Ring, block: Transitions, q: QFunction) -> None:
    """Stops returns before each step of the ring's newest block whose action is not greedy.

    What follows such an action says little about the greedy policy (Watkins 1989).
    """
    taken, copies = ring.spaces.actions.outputs_of(block.action), len(ring.open_steps)
    heads = ring.spaces.actions.heads
    _cut(
        ring.following,
        ring.stored.next_legal,
        ring.added,
        copies,
        q.values(block.obs),
        taken,
        heads,
    )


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
