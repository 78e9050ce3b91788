"""Scores the final greedy policy on fresh seeds, and prints a Markdown table."""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from seeds import fresh, train_all


def mean_return(result: dict) -> float:
    return result["eval"]["mean"]


def shortfall(result: dict) -> float:
    """Minus the greedy policy's exact loss, as a percentage of the optimal start value."""
    return (
        -100 * round(result["model"]["policy_loss"], 9) / abs(result["model"]["optimal_value"]) + 0
    )


@dataclass
class Row:
    overrides: str
    seeds: int
    bar: float
    score: Callable[[dict], float] = mean_return
    first_seed: int = 1000


def deep_sea(algo: str, size: int, episodes: int) -> Row:
    words = f"env=valueq/DeepSea-v0 +env.kwargs.size={size} steps={size * episodes}"
    return Row(f"algo={algo} {words} eval.episodes=1", 2, 0.98)


TABLES = {
    "presets": [
        Row("algo=ddqn env=CartPole-v1", 20, 475, first_seed=2000),
        Row("algo=ddqn env=Acrobot-v1", 10, -100),
    ],
    "tabular": [
        Row(f"algo={algo} env={env} tuned=none eval.episodes=1", 10, -5, shortfall)
        for algo in ("q_learning", "double_q", "lsvi", "dyna_q", "model_based_vi")
        for env in ("FrozenLake-v1", "CliffWalking-v1", "Taxi-v4")
    ],
    "fitted": [Row("algo=linear_q env=MountainCar-v0", 5, -130)]
    + [
        Row(f"algo={algo} env=CartPole-v1", 5, 475, first_seed=first)
        for algo, first in {"fqi": 1000, "twin_dqn": 5000, "model_based_dqn": 1000}.items()
    ],
    "rainbow": [
        Row(f"algo={algo} env=CartPole-v1", 10, 475, first_seed=3000)
        for algo in ("c51", "qrdqn", "rainbow")
    ]
    + [Row("algo=pqn env=CartPole-v1", 10, 475, first_seed=4000)],
    "deep-sea": [
        *(deep_sea("bootstrapped_dqn", size, 10_000) for size in (10, 20, 30, 40)),
        deep_sea("dqn", 20, 10_000),
    ],
    "rooms": [
        Row(f"algo=ddqn env=valueq/Rooms-v0 bonus={bonus} eval.episodes=1", 5, 1)
        for bonus in ("pseudo_count", "icm", "rnd", "none")
    ],
    "minatar": [
        Row(f"algo=pqn env=MinAtar/{game}-v0", 1, bar)
        for game, bar in {"Breakout": 10, "SpaceInvaders": 44, "Asterix": 16}.items()
    ],
}


def main() -> None:
    parser = argparse.ArgumentParser("scripts/learning", description=__doc__)
    parser.add_argument("tables", nargs="+", choices=TABLES)
    parser.add_argument("--only", default="", help="only the rows whose overrides hold this text")
    options = parser.parse_args()
    rows = [row for name in options.tables for row in TABLES[name] if options.only in row.overrides]
    groups = {
        number: (row.overrides, fresh(row.seeds, row.first_seed)) for number, row in enumerate(rows)
    }
    print("| Run | Steps | Bar | Seeds at the bar | Median | Worst | Seconds |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for number, runs in train_all(groups, Path(folder)):
            row, results = rows[number], [run.result for run in runs]
            scores = [row.score(result) for result in results]
            print(
                f"| `{row.overrides.removesuffix(' eval.episodes=1')}` | {results[0]['steps']:,} "
                f"| {row.bar:g} | {sum(score >= row.bar for score in scores)} of {row.seeds} "
                f"| {median(scores):.4g} | {min(scores):.4g} "
                f"| {median(result['train_seconds'] for result in results):.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
