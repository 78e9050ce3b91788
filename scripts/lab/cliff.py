"""Sutton and Barto's example 6.6: the return of each training episode on CliffWalking."""

from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from panels import interval
from seeds import fresh

from valueq.config.composing import Composer
from valueq.reports import statistics
from valueq.run.parts import Parts
from valueq.trainer import train

SETTINGS = (
    "env=CliffWalking-v1 algo.gamma=1 algo.lr=0.5 explore.start=0.1 explore.final=0.1 "
    "eval.max_steps=100"
)
SEEDS, EPISODES, LAST_EPISODES = 100, 500, 100
# The curves show the mean over each stretch of this many episodes.
STRETCH = 5


def walk(config: dict) -> tuple[np.ndarray, str]:
    """Returns each training episode's return, and what the final greedy policy does.

    A run counts steps and logs only means over episodes, so this drives the trainer itself.
    """
    returns = [0.0]
    with ExitStack() as cleanup:
        parts = Parts(config, cleanup)
        for step in train(parts.source, parts.learner, parts.clock, parts.reward_sizes):
            returns[-1] += step.reward.item()
            if step.ended.item():
                if len(returns) == EPISODES:
                    break
                returns.append(0.0)
        greedy = parts.monitor.evaluator.score(parts.learner.estimate(), episodes=1)
    return np.array(returns), "never arrives" if greedy.cut else f"returns {greedy.mean:g}"


def by_episode(axes: Axes, folder: Path) -> None:
    composer, ends = Composer(), np.arange(STRETCH, EPISODES + 1, STRETCH)
    for name in ("q_learning", "sarsa", "expected_sarsa"):
        config = composer.job([f"algo={name}", *SETTINGS.split()]).config
        walks = [walk(config | {"seed": seed}) for seed in fresh(SEEDS, 5000)]
        returns = np.array([each for each, _ in walks])
        stretches = returns.reshape(SEEDS, -1, STRETCH).mean(axis=2)
        episodes, mean, low, high = statistics.band([np.c_[ends, each] for each in stretches])
        (line,) = axes.plot(episodes, mean, label=name)
        axes.fill_between(episodes, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
        print(
            f"CliffWalking, {name}:",
            interval(f"last {LAST_EPISODES} episodes", returns[:, -LAST_EPISODES:].mean(axis=1)),
            "; seeds whose greedy policy",
            dict(Counter(greedy for _, greedy in walks).most_common()),
        )
    axes.set(title=f"CliffWalking, {SEEDS} seeds", xlabel="episodes", ylabel="training return")
    axes.set_ylim(-100, 0)
