"""Runs on a real GPU, each against the same run on the CPU."""

import re

import numpy as np
import pytest
import torch
from shop_logs import shop, write

import valueq
from valueq.nets.engines.cuda import CudaEngine

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")

STACK = "env.wrappers=[{_target_:gymnasium.wrappers.FrameStackObservation,stack_size:3}]"
# Random actions give both devices the same data, and tanh has no corner for rounding to cross.
SAME_DATA = "tuned=none explore=epsilon_greedy explore.start=1 explore.final=1 net.activation=tanh"
SAME_DATA += " engine=torch"  # The fast engine draws other noise from a seed.
REPLAY = f"{SAME_DATA} steps=300 algo.warmup=200"
FILM = f"env=Film-v0 {STACK}"


@pytest.fixture(autouse=True)
def _in_full_precision(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.mark.parametrize(
    "words",
    [
        *(
            f"{REPLAY} env=CartPole-v1 algo={each}"
            for each in (
                "auto",
                "c51",
                "qrdqn",
                "twin_dqn",
                "model_based_dqn",
                "ddqn target=polyak net.action_input=true",
                "ddqn bonus=rnd",
                "ddqn bonus=icm",
                "ddqn env.history=3",
            )
        ),
        f"{REPLAY} {FILM} algo=rainbow",
        f"{REPLAY} {FILM} algo=auto env.num_envs=3 buffer.capacity=100",
        f"{REPLAY} {FILM} algo=ddqn bonus=rnd",
        f"{REPLAY} env=Assorted-v0 algo=auto",
        f"{REPLAY} env=Sum-v0 algo=auto",
        f"{REPLAY} env=CartPole-v1 algo=bootstrapped_dqn",
        f"{SAME_DATA} {FILM} algo=pqn env.num_envs=4 steps=512",
    ],
)
def test_the_gpu_learns_what_the_cpu_does(trained, words):
    gpu, cpu = (trained(f"{words} device={device}") for device in ("cuda", "cpu"))
    engine = gpu.named["net"]._engines[0]
    assert type(engine) is CudaEngine
    assert engine.uses_graphs
    ours, wanted = (each.learner.estimate().values(cpu.played.obs.copy()) for each in (gpu, cpu))
    np.testing.assert_allclose(ours, wanted, atol=0.01 * np.abs(wanted).max())


@pytest.mark.parametrize("algo", ["offline", "cql", "bcq", "bc", "fqi"])
def test_the_gpu_learns_the_same_from_a_log(trained, algo):
    words = f"data={write(shop())} algo={algo} steps=512 net.activation=tanh"
    gpu, cpu = (trained(f"{words} device={device}") for device in ("cuda", "cpu"))
    ours, wanted = (each.log.greedy_actions(each.learner.estimate()) for each in (gpu, cpu))
    assert np.mean(ours == wanted) > 0.95


@pytest.mark.parametrize("devices", [("cpu", "cuda", "cpu"), ("cuda", "cpu", "cuda")])
def test_a_run_resumes_on_the_other_device_and_back(cli, devices):
    words = f"{SAME_DATA} {FILM} algo=rainbow steps=150 algo.warmup=100 algo.batch_size=8"
    words += " buffer.capacity=400 eval.episodes=1 eval.every=0 net.hidden=[8]"

    def values(first, *later):
        run = valueq.train(overrides=[*words.split(), f"device={first}"]).dir
        for steps, device in zip((200, 250), later, strict=True):
            config = run / "config.yaml"
            config.write_text(re.sub(r"device: \w+", f"device: {device}", config.read_text()))
            status, _, err = cli("resume", run, f"steps={steps}")
            assert status == 0, err
        return valueq.load(run).q_values(np.full((3, 6, 6, 1), 9, np.uint8))

    np.testing.assert_allclose(values(*devices), values("cpu", "cpu", "cpu"), rtol=1e-2)


@pytest.mark.parametrize(
    "words",
    [
        f"{FILM} +env.kwargs.shape=[84,84,1] algo=rainbow",
        "env=CartPole-v1 algo=ddqn +net.body._target_=probes.Normalized",
    ],
)
def test_a_seed_gives_the_same_weights_every_time(trained, words):
    common = f"{words} tuned=none steps=400 algo.warmup=200 device=cuda"
    assert torch.equal(*(trained(common).learner.online.noiseless().weights for _ in range(2)))


def test_a_policy_from_the_gpu_loads_on_the_cpu():
    overrides = ["device=cuda", "steps=3000", "algo.gamma=0.9", "explore.final=0.5"]
    policy = valueq.load(valueq.train(env="Fork-v0", overrides=overrides).dir)
    assert policy.q.weights.is_cpu
    np.testing.assert_allclose(policy.q_values(6), [2, -1], atol=0.05)
