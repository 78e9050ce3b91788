"""A small and a large input for every algorithm. Nothing was tuned on these."""

import tempfile
from pathlib import Path

from measures import HERE, python

from valueq.config import catalog


def random_mdp(states: int, actions: int) -> str:
    sizes = f"+env.kwargs.states={states} +env.kwargs.actions={actions} +env.kwargs.successors=3"
    return f"env=valueq/RandomMDP-v0 {sizes}"


PLANNED = (
    f"{random_mdp(30_000, 7)} source=iterations",
    f"{random_mdp(20_000, 100)} source=iterations",
)
TABLES = "env=CliffWalkingSlippery-v1 steps=40000", f"{random_mdp(1000, 100)} steps=40000"
FEATURES = "env=MountainCar-v0 steps=30000", "env=Wide-v0 steps=10000"
# A Gram matrix for each of 100 actions would be 800 MB to read on every step.
RIDGE = "env=MountainCar-v0 steps=6000", "env=Wide-v0 +env.kwargs.actions=4 steps=2000"
NETWORKS = (
    "env=CartPole-v1 tuned=none net.hidden=[48,24,48] algo.batch_size=50 steps=20000",
    "env=Wide-v0 net.hidden=[300,200] algo.batch_size=200 steps=1300",
)
FULL_BUFFER = "env=CartPole-v1 tuned=none buffer.capacity=1e6 algo.warmup=1e6 steps=1040000"

_FAMILIES = {
    ("value_iteration", "policy_iteration"): PLANNED,
    ("fitted_vi",): [f"steps=30 {each}" for each in PLANNED],
    ("q_learning", "sarsa", "expected_sarsa", "double_q"): TABLES,
    ("dyna_q", "model_based_vi", "ucbvi"): TABLES,
    ("lsvi", "lsvi_ucb", "rlsvi"): RIDGE,
    ("linear_q", "residual_gradient"): FEATURES,
    ("pqn",): (f"{NETWORKS[0]}0", f"{NETWORKS[1]}0"),
}
_FOR_LOGS = ("bc", "bcq", "cql", "offline")  # They have rows of their own.
INPUTS = {algo: NETWORKS for algo in catalog.options("algo") if algo not in _FOR_LOGS}
INPUTS |= {algo: inputs for algos, inputs in _FAMILIES.items() for algo in algos}
INPUTS["ddqn, a full buffer"] = [
    f"{FULL_BUFFER} algo.train_every=2 buffer={name}" for name in ("uniform", "prioritized")
]


def print_table(rounds: int) -> None:
    print(
        "| `algo` | Small | Floor | Ratio | Large | Floor | Ratio |\n|---|--:|--:|--:|--:|--:|--:|"
    )
    for name, inputs in INPUTS.items():
        cells = [_cells(f"algo={name.split(',')[0]} {words}", rounds) for words in inputs]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def _cells(words: str, rounds: int) -> str:
    """Of the round whose ratio is the median."""
    with tempfile.TemporaryDirectory() as folder:
        printed = [
            python(Path(folder), str(HERE / "floors.py"), *words.split()) for _ in range(rounds)
        ]
    pairs = sorted(
        ([*map(float, each.split()[-2:])] for each in printed), key=lambda p: p[0] / p[1]
    )
    seconds, floor = pairs[rounds // 2]
    return f"{seconds:.2f} s | {floor:.2f} s | {seconds / floor:.1f}x"
