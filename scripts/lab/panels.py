"""The kinds of panel that the experiments' figures are made of."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from seeds import fresh, train_all

import valueq
from valueq.monitor.board import read_curves
from valueq.reports import statistics

NAMES = {
    "train/return": "training return",
    "train/q_mean": "mean Q(s, a) in the batches",
    "model/q_error": "max |Q - Q*|",
    "model/overestimation": "mean of max Q - V*",
    "model/policy_loss": "V* - the greedy policy's value",
}


@dataclass
class Curves:
    """A curve for each of `methods`: the mean of `tag` over the seeds, with its 95% band."""

    title: str
    common: str
    methods: dict[str, str]
    tag: str = "train/return"
    seeds: int = 10
    scale: str = "linear"
    limits: tuple[float, float] | None = None

    def __call__(self, axes: Axes, folder: Path) -> None:
        groups = {
            name: (f"{self.common} {words}", fresh(self.seeds, 5000))
            for name, words in self.methods.items()
        }
        for name, runs in train_all(groups, folder):
            curves = [read_curves(run.dir, [self.tag])[self.tag].clip(max=1e30) for run in runs]
            steps, mean, low, high = statistics.band(curves)
            (line,) = axes.plot(steps, mean, label=name)
            axes.fill_between(steps, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
            figures = {"mean": [curve[:, 1].mean() for curve in curves]}
            figures["last"] = [curve[-1, 1] for curve in curves]
            if self.tag == "train/return":
                figures["last"] = [run.result["eval"]["mean"] for run in runs]
            print(f"{self.title}, {name}:", *(interval(*each) for each in figures.items()))
        axes.set(title=self.title, xlabel="steps", ylabel=NAMES[self.tag], yscale=self.scale)
        axes.set_ylim(self.limits)


def interval(name: str, values: list[float]) -> str:
    return ("{} {:.3g} [{:.3g}, {:.3g}]" if len(values) > 1 else "{} {:.3g}").format(
        name, *statistics.interquartile_mean(np.array(values))
    )


@dataclass
class Bound:
    """One run of LSVI, with one regression a round, beside the bound on its error."""

    title: str
    env: str
    words: str
    per_round: int
    rounds: int = 80
    gamma: float = 0.9

    def __call__(self, axes: Axes, folder: Path) -> None:
        problem = f"env=valueq/{self.env}-v0 algo.gamma={self.gamma}"
        solved = valueq.train(
            "value_iteration", None, [*problem.split(), f"hydra.run.dir={folder}/Q"]
        )
        first_error = np.abs(valueq.load(solved.dir).q.q).max()  # Q starts at 0.
        words = (
            f"algo=lsvi algo.sweeps=1 algo.window=newest {problem} {self.words} "
            f"algo.train_every={self.per_round} log_every={self.per_round} "
            f"steps={self.rounds * self.per_round} eval.episodes=1"
        )
        ((_, (run,)),) = train_all({"": (words, fresh(1, 5000))}, folder)
        tags = "model/q_error", "lsvi/regression_error"
        error, slip = (curve[:, 1] for curve in map(read_curves(run.dir, tags).get, tags))
        rounds = np.arange(1, self.rounds + 1)
        bound = self.gamma**rounds * first_error
        bound += np.maximum.accumulate(slip) / (1 - self.gamma)
        axes.semilogy(rounds, error, label=NAMES["model/q_error"])
        axes.semilogy(rounds, slip, label="regression error")
        axes.semilogy(rounds, bound, "k--", label="bound")
        axes.set(title=self.title, xlabel="rounds", ylim=(3e-3, 1e4))
        print(f"{self.title}: error {error[-1]:.3g}, regression error {slip[-1]:.3g},", end=" ")
        print(f"bound {bound[-1]:.3g}, rounds above the bound {(error > bound).sum()}")


@dataclass
class Values:
    """Each method's final value of each state, beside the truth."""

    title: str
    common: str
    methods: dict[str, str]
    truth: dict[str, float]

    def __call__(self, axes: Axes, folder: Path) -> None:
        groups = {
            name: (f"{self.common} {each}", fresh(1, 5000)) for name, each in self.methods.items()
        }
        places = np.arange(len(self.truth))
        for number, (name, (run,)) in enumerate(train_all(groups, folder)):
            values = [valueq.load(run.dir).q_values(state).max() for state in places]
            bars = axes.bar(places + 0.35 * (number - 0.5), values, 0.35, label=name)
            axes.bar_label(bars, fmt="%.2f", padding=2)
            print(f"{self.title}, {name}:", np.round(values, 3))
        axes.hlines(list(self.truth.values()), places - 0.4, places + 0.4, "k", ":", label="truth")
        axes.set(title=self.title, ylabel="value", xticks=places, xticklabels=list(self.truth))
        axes.margins(y=0.1)
