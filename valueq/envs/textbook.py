"""Small MDPs with known answers. Numbered examples are Sutton and Barto's (2018)."""

import functools
from collections.abc import Iterator

import numpy as np

from valueq.envs.finite import FiniteEnv
from valueq.machine import require_memory
from valueq.mdp.finite import FiniteMDP, Outcome
from valueq.settings import Count, Seed, Share, Size, checked

MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))  # up, right, down, left
DYNA_MAZE = """\
.......#G
..#....#.
S.#....#.
..#......
.....#...
........."""


def gridworld() -> FiniteEnv:
    """Example 3.5: two cells that pay and teleport, and a penalty for bumping the edge."""
    jumps = {1: (21, 10.0), 3: (13, 5.0)}

    def outcomes(state: int, action: int) -> Iterator[Outcome]:
        row, column = state // 5 + MOVES[action][0], state % 5 + MOVES[action][1]
        step = (5 * row + column, 0.0) if 0 <= row < 5 and 0 <= column < 5 else (state, -1.0)
        yield 1.0, *jumps.get(state, step), False

    return FiniteEnv(FiniteMDP.tabulate(25, 4, outcomes, np.full(25, 1 / 25), grid=(5, 5)))


def gambler(heads: float = 0.4, goal: int = 100) -> FiniteEnv:
    """Example 4.3. The state is the capital, and action a stakes a + 1."""
    heads, goal = checked("heads", heads, Share), checked("goal", goal, Size)

    def outcomes(capital: int, action: int) -> Iterator[Outcome]:
        stake = action + 1
        if stake <= min(capital, goal - capital):
            yield heads, capital + stake, float(capital + stake == goal), capital + stake == goal
            yield 1 - heads, capital - stake, 0.0, capital == stake

    return FiniteEnv(FiniteMDP.tabulate(goal + 1, goal // 2, outcomes, start=goal // 2))


def maze(drawing: str) -> FiniteMDP:
    """From S to G, which pays 1 and ends the episode. # is a wall."""
    lines = drawing.splitlines()
    rows, columns, cells = len(lines), len(lines[0]), "".join(lines)

    def outcomes(state: int, action: int) -> Iterator[Outcome]:
        row, column = state // columns + MOVES[action][0], state % columns + MOVES[action][1]
        there = row * columns + column
        if not (0 <= row < rows and 0 <= column < columns) or cells[there] == "#":
            there = state
        if cells[state] in "#G":
            yield 1.0, state, 0.0, True
        else:
            yield 1.0, there, float(cells[there] == "G"), cells[there] == "G"

    return FiniteMDP.tabulate(len(cells), 4, outcomes, cells.index("S"), grid=(rows, columns))


def dyna_maze() -> FiniteEnv:
    """Example 8.1."""
    return FiniteEnv(maze(DYNA_MAZE))


def maximization_bias(gambles: int = 10) -> FiniteEnv:
    """Example 6.7. From A, action 0 goes left to B, where every action pays N(-0.1, 1)."""
    actions = max(checked("gambles", gambles, Size), 2)

    def outcomes(state: int, action: int) -> Iterator[Outcome]:
        if state == 0 and action < 2:
            yield 1.0, 1, 0.0, action == 1
        elif state == 1 and action < gambles:
            yield 1.0, 1, -0.1, True

    noise = np.array([[0.0] * actions, [1.0] * actions])
    return FiniteEnv(FiniteMDP.tabulate(2, actions, outcomes, start=0, reward_noise=noise))


def a_split() -> FiniteEnv:
    """Example 11.2. A leads to B or C by a coin toss; B pays 1 and C nothing."""
    table: list[list[Outcome]] = [
        [(0.5, 1, 0.0, False), (0.5, 2, 0.0, False)],
        [(1.0, 1, 1.0, True)],
        [(1.0, 2, 0.0, True)],
    ]
    return FiniteEnv(FiniteMDP.tabulate(3, 1, lambda state, _: table[state], start=0))


def two_state() -> FiniteEnv:
    """Linear Q-learning diverges here, though its features can hold every Bellman backup."""
    features = np.array([[1.0, 0.0], [2.0, 1.0]])

    def outcomes(state: int, action: int) -> Iterator[Outcome]:
        yield 1.0, 1, float(state == 0), False

    return FiniteEnv(FiniteMDP.tabulate(2, 1, outcomes, np.full(2, 1 / 2), features=features))


def baird() -> FiniteEnv:
    """Baird's (1995) counterexample, as in section 11.2, with the target policy's one action."""
    features = np.column_stack([np.diag([2.0] * 6 + [1.0]), [1.0] * 6 + [2.0]])

    def outcomes(state: int, action: int) -> Iterator[Outcome]:
        yield 1.0, 6, 0.0, False

    return FiniteEnv(FiniteMDP.tabulate(7, 1, outcomes, np.full(7, 1 / 7), features=features))


def random_mdp(
    states: int = 100, actions: int = 4, successors: int = 5, seed: int = 0
) -> FiniteEnv:
    """Each pair has a reward in [0, 1) and a few successors, all drawn uniformly."""
    states, actions = checked("states", states, Count), checked("actions", actions, Size)
    successors, seed = checked("successors", successors, Size), checked("seed", seed, Seed)
    require_memory("env.kwargs.states", states, actions * (32 * successors + 64))
    return FiniteEnv(_random_mdp(states, actions, successors, seed))


# A run makes its environment more than once.
@functools.lru_cache(maxsize=1)
def _random_mdp(states: int, actions: int, successors: int, seed: int) -> FiniteMDP:
    rng = np.random.default_rng(seed)
    probability = rng.random((states * actions, successors))
    probability /= probability.sum(axis=1, keepdims=True)
    return FiniteMDP(
        rewards=rng.random((states, actions)),
        legal=np.ones((states, actions), bool),
        start=np.full(states, 1 / states),
        first=np.arange(0, probability.size + 1, successors),
        successor=rng.integers(states, size=probability.size, dtype=np.uint32),
        probability=probability.ravel(),
        ends=np.zeros(probability.size, bool),
    )
