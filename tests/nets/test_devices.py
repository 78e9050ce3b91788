"""The code for GPUs, with the CPU as the device and with stand-ins for CUDA's own calls."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from gymnasium import spaces

import valueq
from valueq.machine import Compute
from valueq.nets import neural, optimizer
from valueq.nets.engines import cuda as cuda_engine
from valueq.nets.engines.base import seeded_torch
from valueq.nets.engines.cuda import CudaEngine
from valueq.spaces import Spaces

SPACES = Spaces(spaces.Box(-9, 9, (5,)), spaces.Discrete(3))
STACK = "env.wrappers=[{_target_:gymnasium.wrappers.FrameStackObservation,stack_size:3}]"


def family(hidden=(8,), engine="torch"):
    return neural.Neural(SPACES, np.random.default_rng(0), Compute(engine), list(hidden))


def use_device_code(patch):
    """Tensors in the place of arrays, as on a GPU: in Adam, in the noise and in replay."""
    patch.setattr(neural, "TorchEngine", CudaEngine)
    patch.setattr(neural, "DenseEngine", CudaEngine)
    patch.setattr(optimizer, "fastest_view", lambda tensor: tensor)


@pytest.mark.parametrize("order", [(False, True), (True, False)])
@pytest.mark.slow
def test_a_checkpoint_resumes_on_another_engine_and_device(cli, monkeypatch, order):
    words = f"env=Film-v0 {STACK} algo=rainbow steps=150 algo.warmup=100 algo.batch_size=8"
    words += " buffer.capacity=400 eval.episodes=1 eval.every=0 net.hidden=[8]"

    def values(on_device_at_first, on_device_later):
        with monkeypatch.context() as patch:
            if on_device_at_first:
                use_device_code(patch)
            run = valueq.train(overrides=words.split()).dir
        with monkeypatch.context() as patch:
            if on_device_later:
                use_device_code(patch)
            status, _, err = cli("resume", run, "steps=200")
        assert status == 0, err
        policy = valueq.load(run)
        return policy.q_values(np.full(policy.spaces.observations.space.shape, 9, np.uint8))

    np.testing.assert_allclose(values(*order), values(order[0], order[0]), rtol=1e-2, atol=1e-3)


def faithful(function, samples):
    return function


def frozen(function, samples):
    return lambda *parts: function(*samples)


def failing(function, samples):
    raise RuntimeError("operation not permitted when stream is capturing")


def with_wrong_gradient(function, samples):
    return lambda *parts: 2 * function(*parts) - function(*parts).detach()


@pytest.mark.parametrize("name", ["capture_inference", "capture_training"])
@pytest.mark.parametrize("graph", [faithful, frozen, failing, with_wrong_gradient])
def test_a_graph_is_used_only_if_it_matches_the_plain_pass(monkeypatch, name, graph):
    plain, replays = family().build(), []

    def capture(maker, function, samples):
        replay = maker(function, samples)
        return lambda *parts: replays.append(1) or replay(*parts)

    for each in ("capture_inference", "capture_training"):
        maker = graph if each == name else faithful
        monkeypatch.setattr(cuda_engine, each, lambda *given, maker=maker: capture(maker, *given))
    monkeypatch.setattr(neural, "TorchEngine", CudaEngine)
    graphed, rng = family().build(), np.random.default_rng(0)
    graphed.uses_graphs = True
    for _ in range(3):
        replays.clear()
        obs = rng.normal(size=(4, 5)).astype(np.float32)
        for engine in (plain, graphed):
            engine.backward(engine.forward(obs))
            engine.apply_gradient(0.01, np.inf)
        np.testing.assert_array_equal(graphed.outputs(obs), plain.outputs(obs))
    is_sound = graph is faithful or (graph, name) == (with_wrong_gradient, "capture_inference")
    assert len(replays) == (2 if is_sound else 0)


def test_the_cuda_generator_is_seeded_and_given_back(monkeypatch):
    calls = []
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda device: "the caller's")
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda state, device: calls.append(state))
    monkeypatch.setattr(torch.cuda, "manual_seed", calls.append)
    with seeded_torch(np.random.default_rng(3), torch.device("cuda", 0)):
        pass
    assert calls == [np.random.default_rng(3).integers(2**63), "the caller's"]


@pytest.mark.parametrize(
    ("width", "engine", "threads", "wanted"),
    [
        (1024, "auto", None, ("TorchEngine", 4)),
        (1024, "auto", 1, ("DenseEngine", 1)),
        (1024, "torch", None, ("TorchEngine", 4)),
        (8, "auto", None, ("DenseEngine", 1)),
        (8, "torch", None, ("TorchEngine", 1)),
    ],
)
def test_only_a_large_network_takes_every_core(monkeypatch, width, engine, threads, wanted):
    monkeypatch.setattr(neural, "cores", lambda: 4)
    compute = Compute(engine, "cpu", threads)
    net = neural.Neural(SPACES, np.random.default_rng(0), compute, [width, width])
    assert (type(net.build()).__name__, net.threads_wanted()) == wanted


def test_kernels_with_bounds_checks_are_cached_apart(tmp_path):
    for checks in "01":
        variables = {"NUMBA_BOUNDSCHECK": checks, "NUMBA_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-c", "import valueq.compiled"]
        subprocess.run(command, env=os.environ | variables, check=True)
    assert len(list(tmp_path.glob("kernels-*"))) == 2
