import copy

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from valueq.machine import Compute
from valueq.spaces import Spaces
from valueq.transitions import Transitions
from valueq.values.dense import layers, matmul
from valueq.values.dense.engine import DenseEngine
from valueq.values.neural import Neural
from valueq.values.optimizer import CompiledAdam, TorchAdam
from valueq.values.torch_engine import TorchEngine

MIXED = spaces.Tuple([spaces.Discrete(3), spaces.Box(-np.inf, np.inf, (2,)), spaces.Discrete(2)])
SPACES = Spaces(MIXED, spaces.Discrete(3))


def neural(engine="auto", hidden=(16,), **settings):
    return Neural(SPACES, np.random.default_rng(0), Compute(engine), list(hidden), **settings)


def experience(count, reward=7.0, seed=0):
    rng, block = np.random.default_rng(seed), Transitions.zeros(count, SPACES)
    block.obs[:, 0], block.obs[:, 3] = rng.integers(3, size=count), rng.integers(2, size=count)
    block.obs[:, 1:3] = rng.normal([100, 0], [20, 0.01], (count, 2))
    block.reward[:] = reward
    return block


@settings(max_examples=30)
@given(
    st.sampled_from([DenseEngine, TorchEngine]),
    st.lists(st.sampled_from([5, 16, 33, 150]), max_size=3),
    st.sampled_from([1, 7, 32, 100]),
    st.fixed_dictionaries(
        {
            "activation": st.sampled_from(["relu", "tanh"]),
            "layer_norm": st.booleans(),
            "action_input": st.booleans(),
        }
    ),
)
def test_outputs_and_gradients_match_the_plain_module(kind, hidden, batch, options):
    engine = neural("auto" if kind is DenseEngine else "torch", hidden, **options).build()
    assert type(engine) is kind
    engine.calibrate(experience(200))
    engine.weights[: len(engine.gradient)] += 0.1 * torch.rand(
        len(engine.gradient), generator=torch.Generator().manual_seed(0)
    )
    module = copy.deepcopy(engine.network).double()
    module.zero_grad()
    obs = experience(batch, seed=1).obs
    slopes = np.random.default_rng(2).normal(size=(batch, 3)).astype(np.float32)
    expected = module(torch.tensor(obs, dtype=torch.float64))
    expected.backward(torch.tensor(slopes) / 7.0**2)

    def assert_close(actual, wanted):
        np.testing.assert_allclose(actual, wanted, atol=2e-4 * float(wanted.abs().max()) + 1e-6)

    assert_close(engine.forward(obs), expected.detach())
    assert_close(engine.values(obs[::-1].copy()), expected.detach().flip(0))
    engine.absorb(slopes, 0.0, np.inf)
    for ours, theirs in zip(engine.parameters, module.parameters(), strict=True):
        offset = ours.storage_offset()
        assert_close(engine.gradient[offset : offset + ours.numel()], theirs.grad.flatten())


@pytest.mark.parametrize("volume", [matmul.UNTILED, 20_000, 10**6])
@pytest.mark.parametrize("form", [matmul.A_B, matmul.A_B_PLUS_C, matmul.AT_B, matmul.A_BT])
def test_tiled_products_match_numpy(form, volume):
    rng = np.random.default_rng(0)
    a, b, c = (rng.random(shape, np.float32) for shape in [(203, 41), (41, 150), (203, 150)])
    expected = a @ b + (c if form == matmul.A_B_PLUS_C else 0)
    a, b = a.T.copy() if form == matmul.AT_B else a, b.T.copy() if form == matmul.A_BT else b
    matmul.matmul(form, a, b, c, volume)
    np.testing.assert_allclose(c, expected, rtol=1e-5)


def test_tanh_is_accurate_everywhere():
    x = np.concatenate([np.linspace(-12, 12, 10_001), [1e-20, 1e30, -np.inf]]).astype(np.float32)
    y = x.copy()
    layers.tanh(y)
    np.testing.assert_allclose(y, np.tanh(x.astype(float)), rtol=1e-6)


@pytest.mark.parametrize("kind", [CompiledAdam, TorchAdam])
@pytest.mark.parametrize("max_norm", [0.5, np.inf])
def test_adam_matches_torch(kind, max_norm):
    generator = torch.Generator().manual_seed(0)
    weights, gradient = torch.randn(50, generator=generator), torch.zeros(50)
    twin = weights.clone().requires_grad_()
    ours, theirs = kind(weights, gradient), torch.optim.Adam([twin], lr=0.01)
    for step in range(300):
        twin.grad = torch.randn(50, generator=generator) * (1 if step % 3 else 0.01)
        gradient.copy_(twin.grad)
        torch.nn.utils.clip_grad_norm_([twin], max_norm)
        theirs.step()
        ours.step(0.01, max_norm)
    np.testing.assert_allclose(weights, twin.detach(), atol=2e-5)


def test_idle_moments_never_become_denormal():
    gradient = torch.ones(4)
    adam = CompiledAdam(torch.zeros(4), gradient)
    for _ in range(2000):
        adam.step(0.01, np.inf)
        gradient.zero_()
        assert not ((adam.moments > 0) & (adam.moments < np.finfo(np.float32).tiny)).any()


def test_a_target_update_mixes_weights_and_carries_batch_norm_statistics():
    online = neural(body={"_target_": "probes.Normalized"}).build()
    norm, head = online.network.layers[0], online.network.layers[-1]
    target, before = online.copy(), head.bias.detach().clone()
    norm.running_mean.fill_(8)
    head.bias.data += 4
    target.move_towards(online, 0.25)
    np.testing.assert_allclose(target.network.layers[0].running_mean, 2)
    np.testing.assert_allclose(target.network.layers[-1].bias.detach(), before + 1, rtol=1e-6)
    target.move_towards(online, 1.0)
    assert torch.equal(target.weights, online.weights)


def test_outgrowing_the_unit_keeps_the_values():
    engine, obs = neural().build(), experience(5).obs
    engine.calibrate(experience(200, reward=2))
    before = engine.values(obs)
    engine.calibrate(experience(200, reward=5000, seed=3))
    assert engine.network.unit == 5000
    np.testing.assert_allclose(engine.values(obs), before, rtol=1e-4)


def test_building_leaves_the_callers_generator_alone():
    before = torch.get_rng_state()
    neural().build()
    assert torch.equal(torch.get_rng_state(), before)
