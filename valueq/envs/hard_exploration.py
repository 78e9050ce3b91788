"""MDPs in which random dithering hardly ever finds the reward."""

from collections.abc import Iterator

import numpy as np

from valueq.envs.finite import FiniteEnv
from valueq.envs.textbook import maze
from valueq.mdp.finite import FiniteMDP, Outcome
from valueq.settings import Size, checked

ROOM_SIDE = 5


def chain(length: int = 10, seed: int = 0) -> FiniteEnv:
    """A row of cells, entered in the middle. Only the right end, `length` steps away, pays.

    `seed` shuffles which action means right in each cell, so that ties cannot decide the result.
    """
    length = checked("length", length, Size)
    last = 2 * length
    right = np.random.default_rng(seed).integers(2, size=last + 1)

    def outcomes(state: int, action: int) -> Iterator[Outcome]:
        if state in (0, last):
            yield 1.0, state, 0.0, True
        else:
            there = state + (1 if action == right[state] else -1)
            yield 1.0, there, float(there == last), there in (0, last)

    return FiniteEnv(FiniteMDP.tabulate(last + 1, 2, outcomes, start=length), time_limit=length)


def river_swim(states: int = 6) -> FiniteEnv:
    """Action 0 drifts left to a small reward; action 1 swims against the current to a large one.

    The form of Osband et al. (2013).
    """
    last = checked("states", states, Size) - 1

    def outcomes(state: int, action: int) -> Iterator[Outcome]:
        left, right = max(state - 1, 0), min(state + 1, last)
        if action == 0:
            yield 1.0, left, 0.005 * (state == 0), False
            return
        chances = {0: (0.0, 0.4, 0.6), last: (0.4, 0.6, 0.0)}.get(state, (0.05, 0.6, 0.35))
        for chance, there in zip(chances, (left, state, right), strict=True):
            if chance:
                yield chance, there, float(state == last), False

    return FiniteEnv(FiniteMDP.tabulate(last + 1, 2, outcomes, start=0))


def deep_sea(size: int = 10, seed: int = 0) -> FiniteEnv:
    """Sink one row a step. Going right costs 0.01 / size, and pays 1 in the last corner.

    From bsuite (Osband et al. 2020). `seed` shuffles which action means right in each cell.
    """
    size = checked("size", size, Size)
    right = np.random.default_rng(seed).integers(2, size=size * size)

    def outcomes(state: int, action: int) -> Iterator[Outcome]:
        row, column = divmod(state, size)
        goes_right = action == right[state]
        reward = (column == size - 1) - 0.01 / size if goes_right else 0.0
        column = min(column + 1, size - 1) if goes_right else max(column - 1, 0)
        yield 1.0, min(row + 1, size - 1) * size + column, reward, row == size - 1

    return FiniteEnv(FiniteMDP.tabulate(size * size, 2, outcomes, start=0))


def rooms(count: int = 7) -> FiniteEnv:
    """A row of square rooms, with doors high and low in turn and the one reward at the far end."""
    pitch, middle = ROOM_SIDE + 1, ROOM_SIDE // 2
    cells = np.full((ROOM_SIDE, checked("count", count, Size) * pitch - 1), ".")
    for number, wall in enumerate(range(ROOM_SIDE, cells.shape[1], pitch)):
        cells[:, wall] = "#"
        cells[middle + (1 if number % 2 else -1), wall] = "."
    cells[middle, 0], cells[middle, -1] = "S", "G"
    return FiniteEnv(maze("\n".join(map("".join, cells))), coordinates=True)
