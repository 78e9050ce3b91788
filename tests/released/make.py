"""Makes version-1.tar.xz: small folders as commit 1c6bf30 wrote them, and their Q-values.

Run it in an empty folder, with that commit installed and its tests/ on PYTHONPATH.
"""

import json
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import probes  # noqa: F401
from valueq.cli.composing import Composer
from valueq.runs import training
from valueq.runs.process import Interrupted

import valueq

BRIEF = "tuned=none steps=300 eval.episodes=2 eval.every=150 eval.max_steps=30 log_every=100"
REPLAY = "algo.warmup=120 algo.batch_size=8 buffer.capacity=200"
DEEP = f"{REPLAY} net.hidden=[8]"
LAKE, CAR, POLE = "env=FrozenLake-v1", "env=MountainCar-v0", "env=CartPole-v1"
ROUNDS = "algo.train_every=50"
STACK = "env.wrappers=[{_target_:gymnasium.wrappers.FrameStackObservation,stack_size:3}]"
RUNS = {
    "value_iteration": f"algo=value_iteration {LAKE} steps=20",
    "horizon": f"algo=value_iteration {LAKE} algo.horizon=9",
    "policy_iteration": "algo=policy_iteration env=valueq/Gambler-v0 +env.kwargs.goal=10 steps=1",
    "fitted_vi": f"algo=fitted_vi {LAKE} steps=20",
    "fitted_vi-network": f"algo=fitted_vi {LAKE} steps=5 net=standard net.hidden=[8]",
    "lsvi": f"algo=lsvi env=CliffWalking-v1 {ROUNDS}",
    "lsvi-draws": f"algo=lsvi {LAKE} source=draws {ROUNDS}",
    "lsvi-window": f"algo=lsvi {CAR} features=rbf features.centres=3 algo.window=90 {ROUNDS}",
    "model_based_vi": f"algo=model_based_vi env=valueq/RiverSwim-v0 {ROUNDS}",
    "ucbvi": "algo=ucbvi env=valueq/RiverSwim-v0 algo.horizon=20",
    "lsvi_ucb": f"algo=lsvi_ucb {CAR} features=fourier features.order=1 algo.sweeps=3",
    "rlsvi": f"algo=rlsvi {POLE} algo.sweeps=3",
    "q_learning": "algo=q_learning env=Blackjack-v1 bonus=count",
    "q_learning-bins": f"algo=q_learning {CAR} features.bins=4 explore=boltzmann",
    "double_q": "algo=double_q env=CliffWalking-v1 explore=inverse_gap",
    "dyna_q": "algo=dyna_q env=CliffWalking-v1",
    "linear_q": f"algo=linear_q {CAR} features=tile features.tiles=2 features.tilings=2",
    "linear_q-matrix": "algo=linear_q env=valueq/TwoState-v0 algo.lr=0.01 target=hard",
    "residual_gradient": f"algo=residual_gradient {POLE} algo.lr=0.01",
    "fqi": f"algo=fqi {POLE} {DEEP} {ROUNDS} algo.gradient_steps=2",
    "dqn": f"algo=dqn {POLE} {DEEP} loss=huber target=polyak net.action_input=true",
    "ddqn": f"algo=ddqn {POLE} {DEEP} buffer=prioritized algo.n_step=3",
    "ddqn-native": f"algo=ddqn {POLE} {DEEP} env.num_envs=8",
    "ddqn-subprocess": f"algo=ddqn env=Taxi-v4 {DEEP} env.num_envs=2 env.vector=subprocess",
    "ddqn-torch": f"algo=ddqn {POLE} {DEEP} engine=torch",
    "ddqn-body": f"algo=ddqn {POLE} {DEEP} +net.body._target_=probes.Normalized",
    "ddqn-frames": f"algo=ddqn env=Film-v0 {DEEP} {STACK} net.conv=[[2,3,2]]",
    "ddqn-assorted": f"algo=ddqn env=Assorted-v0 {DEEP} net.conv=[[2,3,2]]",
    "ddqn-pseudo_count": f"algo=ddqn {CAR} {DEEP} bonus=pseudo_count bonus.fraction=1",
    "ddqn-rnd": f"algo=ddqn {CAR} {DEEP} bonus=rnd bonus.hidden=[4] bonus.fraction=1",
    "ddqn-icm": f"algo=ddqn {CAR} {DEEP} bonus=icm bonus.hidden=[4] bonus.fraction=1",
    "twin_dqn": f"algo=twin_dqn {POLE} {DEEP}",
    "model_based_dqn": f"algo=model_based_dqn {POLE} {DEEP} model.hidden=[8]",
    "c51": f"algo=c51 {POLE} {DEEP} loss.atoms=5",
    "qrdqn": f"algo=qrdqn env=Pendulum-v1 env.action_bins=3 {DEEP} loss.atoms=4",
    "rainbow": f"algo=rainbow {POLE} {DEEP} loss.atoms=5",
    "bootstrapped_dqn": f"algo=bootstrapped_dqn {POLE} {DEEP} algo.members=3",
    "pqn": f"algo=pqn {POLE} net.hidden=[8] env.num_envs=4 algo.rollout_length=8",
}
MORE_STEPS = 40


def plain(value):
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    return [plain(each) for each in value] if isinstance(value, tuple) else np.array(value).tolist()


def q_values(folder, observations, which="final"):
    policy = valueq.load(folder, which, trust=True)
    return [policy.q_values(each).tolist() for each in observations]


def command(words):
    subprocess.run([sys.executable, "-m", "valueq", *words.split()], check=True)


def stop_halfway(step, steps, report):
    if step >= steps // 2:
        signal.raise_signal(signal.SIGTERM)


def main():
    expected = {}
    for name, words in RUNS.items():
        config = Composer().job(f"{BRIEF} {words}".split()).config
        run = training.run(config, Path("runs", name))
        space = valueq.load(run.dir, trust=True).spaces.observations.space
        space.seed(0)
        observations = [plain(space.sample()) for _ in range(4)]
        steps = config["steps"] + MORE_STEPS
        extended = training.resume(shutil.copytree(run.dir, Path("extended", name)), steps)
        expected[name] = {
            "observations": observations,
            "final": q_values(run.dir, observations),
            "best": q_values(run.dir, observations, "best"),
            "extended": {"steps": steps, "q": q_values(extended.dir, observations)},
        }
    Path("expected.json").write_text(json.dumps(expected))
    try:
        config = Composer().job(f"{BRIEF} {RUNS['ddqn']}".split()).config
        training.run(config, Path("interrupted"), stop_halfway)
    except Interrupted:
        pass
    command(f"train -m algo=q_learning,double_q seed=0,1 {LAKE} {BRIEF} hydra.sweep.dir=sweep")
    shutil.rmtree("sweep/algo=double_q,seed=1")  # As if the sweep had been killed before it.
    budget = "trials=3 seeds=2 confirm=2 -j 1"
    command(f"tune algo=q_learning {LAKE} {BRIEF} {budget} hydra.sweep.dir=search")
    with tarfile.open("version-1.tar.xz", "w:xz") as archive:
        for name in ("runs", "interrupted", "sweep", "search", "expected.json"):
            archive.add(name)


if __name__ == "__main__":
    main()
