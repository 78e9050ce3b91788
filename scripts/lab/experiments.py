"""Runs experiments, prints their figures of merit, and draws each into docs/figures/."""

import argparse
import tempfile
from pathlib import Path

import chain
import cliff
from matplotlib.figure import Figure
from panels import Bound, Curves, Values

FIGURES = Path(__file__).parents[2] / "docs/figures"

# The claims are about the textbook methods, so these go without the defaults' extra help.
BARE = "net.weight_decay=0 algo.centre_rewards=false algo.follow_scales=false"
CARTPOLE = "env=CartPole-v1 eval.episodes=20"
MOUNTAIN_CAR = (
    f"env=MountainCar-v0 eval.episodes=20 {BARE} steps=120000 algo.lr=4e-3 algo.train_every=4 "
    "buffer.capacity=120000 explore.final=0.01 explore.fraction=0.02"
)
TWO_STATE = (
    "algo=linear_q env=valueq/TwoState-v0 source=draws algo.batch_size=2 algo.train_every=2 "
    "steps=200000 eval.episodes=1 log_every=500"
)
A_SPLIT = "env=valueq/ASplit-v0 algo.lr=0.02 steps=20000 eval.episodes=1"
GRADIENTS = {"Q-learning": "algo=linear_q", "residual gradient": "algo=residual_gradient"}
DOUBLES = {name: f"algo={name}" for name in ("dqn", "twin_dqn", "ddqn")}
SMALL_DQN = (
    f"{BARE} steps=10000 algo.warmup=200 algo.batch_size=32 target.period=16 explore.final=0.05 "
    "explore.fraction=0.2 eval.episodes=1"
)
GAMBLES = "env=valueq/MaximizationBias-v0"
MANY_ACTIONS = (
    "env=valueq/RandomMDP-v0 +env.kwargs.states=30 +env.kwargs.actions=20 algo.gamma=0.9 "
    "algo.lr=5e-3 algo.lr_schedule=constant"
)
REPLAYS = {name: f"buffer={name}" for name in ("uniform", "prioritized")}
TARGETS = {"hard": "target=hard", "Polyak": "target=polyak"}
ONLINE = "buffer=latest algo.batch_size=1 algo.train_every=1"
PLAIN = "net.hidden=[64,64] net.layer_norm=false net.normalize=false algo.lr=1e-3"
STABILIZERS = {
    "DQN": "",
    "no target network": "target=none",
    "no replay": ONLINE,
    "neither: online Q-learning": f"{ONLINE} target=none",
}

EXPERIMENTS = {
    "lsvi": [
        Bound("Every pair, a table", "RiverSwim", "source=draws", 12_000),
        Bound("No coverage: random actions", "Chain", "explore.final=1", 200),
        Bound(
            "No completeness: one feature",
            "TwoState",
            "source=draws features=matrix features.rows=[[1],[2]]",
            200,
        ),
    ],
    "cliff": [cliff.by_episode],
    "online": [
        Curves("CartPole, a plain network", f"algo=dqn {CARTPOLE} {PLAIN}", STABILIZERS),
        Curves("CartPole, the preset", f"algo=dqn {CARTPOLE}", STABILIZERS),
    ],
    "divergence": [
        Curves(
            "Two states",
            TWO_STATE,
            {
                f"target frozen for {n}": f"target=hard target.period={n}"
                for n in (1, 150, 250, 1000)
            },
            "model/q_error",
            seeds=1,
            scale="log",
            limits=(1e-5, 1e12),
        )
    ],
    "residual": [
        Curves("A-split", A_SPLIT, GRADIENTS, "model/q_error"),
        Values("Final values", A_SPLIT, GRADIENTS, {"A": 0.5, "B": 1, "C": 0}),
    ],
    "overestimation": [
        Curves("Maximization bias", f"{GAMBLES} {SMALL_DQN}", DOUBLES, "model/overestimation"),
        Curves(
            "A random MDP",
            f"{MANY_ACTIONS} {SMALL_DQN}",
            DOUBLES,
            "model/overestimation",
            limits=(-3, 1),
        ),
    ],
    "chain": [chain.by_length, chain.river],
    "replay": [
        Curves("CartPole", f"algo=ddqn {CARTPOLE}", REPLAYS),
        Curves("MountainCar", f"algo=ddqn {MOUNTAIN_CAR} target.period=150", REPLAYS),
    ],
    "target": [
        Curves("CartPole", f"algo=ddqn {CARTPOLE}", TARGETS),
        Curves(
            "MountainCar",
            f"algo=ddqn {MOUNTAIN_CAR}",
            {"hard": "target.period=150", "Polyak": "target=polyak target.tau=0.013"},
        ),
    ],
    "rainbow": [
        Curves(
            "CartPole",
            f"algo=rainbow {CARTPOLE} steps=20000",
            {
                "Rainbow": "",
                "no double": "backup.picks=target",
                "no dueling": "net.dueling=false",
                "no noise": "net.noisy=false explore.start=1",
                "no priorities": "buffer=uniform",
                "one step": "algo.n_step=1",
                "no distribution": "loss=squared",
            },
        )
    ],
    "models": [
        Curves(
            "FrozenLake",
            "env=FrozenLake-v1 steps=40000 eval.episodes=1",
            {name: f"algo={name}" for name in ("q_learning", "dyna_q", "model_based_vi")},
            "model/policy_loss",
        ),
        Curves(
            "CartPole",
            f"{CARTPOLE} tuned=ddqn/CartPole-v1",
            {name: f"algo={name}" for name in ("dqn", "model_based_dqn")},
        ),
    ],
    "first-run": [
        Curves("ddqn on CartPole-v1, 10 seeds", f"algo=ddqn {CARTPOLE}", {"mean and 95% band": ""})
    ],
}


def main() -> None:
    parser = argparse.ArgumentParser("scripts/experiments", description=__doc__)
    parser.add_argument("names", nargs="+", choices=EXPERIMENTS)
    for name in parser.parse_args().names:
        panels = EXPERIMENTS[name]
        figure = Figure((2.5 + 3.7 * len(panels), 3.6), layout="constrained")
        for draw, axes in zip(
            panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True
        ):
            with tempfile.TemporaryDirectory() as folder:
                draw(axes, Path(folder))
            axes.legend(frameon=False, fontsize="small")
            axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(FIGURES / f"{name}.png", dpi=100)
        print(f"Drew docs/figures/{name}.png", flush=True)


if __name__ == "__main__":
    main()
