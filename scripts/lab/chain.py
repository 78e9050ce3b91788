"""The chain's cost by length, and regret on RiverSwim."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from seeds import fresh, train_all

from valueq.monitor.board import read_curves

DITHERING = "algo=q_learning explore.start=0.1 explore.final=0.1"
METHODS = {"epsilon-greedy": DITHERING} | {
    name: f"algo={name}" for name in ("ucbvi", "lsvi_ucb", "rlsvi")
}
STYLES = dict(zip(METHODS, ["o-", "s-", "x--", "^-"], strict=True))
LENGTHS = (5, 8, 10, 12, 15, 20, 30, 40)
MOST_EPISODES = 5000


def by_length(axes: Axes, folder: Path) -> None:
    groups = {}
    for name, words in METHODS.items():
        for length in LENGTHS:
            # The others run as they come, for their default 100,000 steps, or stop once solved.
            budget = f"steps={MOST_EPISODES * length}" if words == DITHERING else ""
            early = "eval.every=2000 eval.target=1" if length < LENGTHS[-1] else ""
            env = f"env=valueq/Chain-v0 +env.kwargs.length={length} eval.episodes=1"
            seeds = 10 if words != DITHERING and not early else 5
            groups[name, length] = f"{words} {env} {budget} {early}", fresh(seeds)
    medians: dict[str, list[float]] = {name: [] for name in METHODS}
    for (name, length), runs in train_all(groups, folder):
        firsts = [
            run.result["explore"].get("episodes_to_first_reward", MOST_EPISODES) for run in runs
        ]
        solved = sum(run.result["eval"]["mean"] == 1 for run in runs)
        medians[name].append(np.median(firsts))
        print(
            f"chain {length} {name}: {medians[name][-1]:g} episodes, {solved} of {len(runs)} solved"
        )
    for name, episodes in medians.items():
        axes.semilogy(LENGTHS, episodes, STYLES[name], label=name)
    capped = np.array(LENGTHS)[np.array(medians["epsilon-greedy"]) >= MOST_EPISODES]
    axes.plot(
        capped,
        [MOST_EPISODES] * len(capped),
        "kv",
        markersize=11,
        fillstyle="none",
        label="budget ran out",
    )
    axes.plot(LENGTHS[:4], 2.0 ** np.array(LENGTHS[:4]), "k:", label="$2^H$")
    axes.set(title="Chain", xlabel="length H", ylabel="episodes to the first reward (median)")


def river(axes: Axes, folder: Path) -> None:
    common = "env=valueq/RiverSwim-v0 ++algo.horizon=20 algo.gamma=1 steps=100000 eval.episodes=1"
    groups = {name: (f"{words} {common}", fresh(5)) for name, words in METHODS.items()}
    for name, runs in train_all(groups, folder):
        curves = [read_curves(run.dir, ["explore/regret"])["explore/regret"] for run in runs]
        steps, regret = np.mean(curves, axis=0).T
        episodes = steps / 20
        axes.semilogy(episodes, regret, STYLES[name], markevery=10, label=name)
        half_way = regret[len(regret) // 2 - 1]
        print(f"RiverSwim {name}: regret {half_way:.0f} at half way, {regret[-1]:.0f} at the end")
    axes.set(title="RiverSwim, horizon 20", xlabel="episodes", ylabel="cumulative regret (mean)")
