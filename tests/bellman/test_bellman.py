import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from valueq.bellman import dithering
from valueq.bellman.losses import td_loss
from valueq.bellman.targets import td_target

ALL = np.ones(3, bool)
RULES = [
    dithering.EPSILON_GREEDY,
    dithering.EPSILON_NON_GREEDY,
    dithering.BOLTZMANN,
    dithering.INVERSE_GAP,
]


def row(*values):
    return np.array(values, float)


def probabilities(rule, strength, q, legal=None):
    out = np.empty(len(q))
    legal = np.ones(len(q), bool) if legal is None else np.array(legal, bool)
    dithering.probabilities(rule, strength, row(*q), legal, out)
    return out


def test_one_estimate_picks_and_the_other_values():
    picks, values = row(0, 7, 3), row(50, 4, 60)
    assert td_target(1.0, 0.5, picks, values, ALL) == 3
    assert td_target(1.0, 0.5, values, values, ALL) == 31


def test_a_masked_action_is_not_bootstrapped_from():
    q = row(1, 100)
    assert td_target(0.0, 1.0, q, q, np.array([True, False])) == 1


@pytest.mark.parametrize("discount", [0.0, 0.9])
def test_with_every_action_masked_the_target_is_the_reward(discount):
    q = row(np.inf, 5, -np.inf)
    assert td_target(2.0, discount, q, q, ~ALL) == 2


@given(st.integers(0, 2**32), st.sampled_from([np.inf, 1.0, 0.3]))
def test_the_loss_and_its_gradient_match_autograd(seed, delta):
    rng = np.random.default_rng(seed)
    q, targets, weights = rng.normal(size=(6, 4)), rng.normal(size=6), rng.random(6)
    actions = rng.integers(4, size=6)
    outputs = torch.tensor(q, requires_grad=True)
    chosen, wanted = outputs[range(6), actions], torch.tensor(targets)
    if delta == np.inf:
        each = torch.nn.functional.mse_loss(chosen, wanted, reduction="none") / 2
    else:
        each = torch.nn.functional.huber_loss(chosen, wanted, reduction="none", delta=delta)
    expected = (each * torch.tensor(weights)).mean()
    expected.backward()

    loss, gradient, values, errors = td_loss(q, actions, targets, weights, delta)
    assert loss == pytest.approx(expected.item())
    np.testing.assert_allclose(gradient, outputs.grad)
    np.testing.assert_allclose(values, chosen.detach())
    np.testing.assert_allclose(errors, targets - values)


@pytest.mark.parametrize("delta", [np.inf, 1.0])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_non_finite_error_gives_a_non_finite_loss(delta, bad):
    loss, *_ = td_loss(np.array([[bad]]), np.array([0]), row(0), row(1), delta)
    assert not np.isfinite(loss)


@pytest.mark.parametrize(
    ("rule", "strength", "q", "expected"),
    [
        (dithering.EPSILON_GREEDY, 0.3, (0, 5, 1), (0.1, 0.8, 0.1)),
        (dithering.EPSILON_GREEDY, 0.3, (5, 5, 1), (0.45, 0.45, 0.1)),
        (dithering.EPSILON_NON_GREEDY, 0.3, (0, 5, 1), (0.15, 0.7, 0.15)),
        (dithering.EPSILON_NON_GREEDY, 0.3, (2, 2), (0.5, 0.5)),
        (dithering.BOLTZMANN, 2.0, (0, 2 * np.log(3)), (0.25, 0.75)),
        (dithering.BOLTZMANN, 1e-3, (1e6, 1e6), (0.5, 0.5)),
        (dithering.INVERSE_GAP, 2.0, (4, 3, 0.5), (0.7, 0.2, 0.1)),
    ],
)
def test_probabilities_by_hand(rule, strength, q, expected):
    np.testing.assert_allclose(probabilities(rule, strength, q), expected)


@given(
    st.sampled_from(RULES),
    st.floats(1e-3, 1),
    st.lists(st.tuples(st.floats(-1e6, 1e6), st.booleans()), min_size=1, max_size=8).filter(
        lambda actions: any(legal for _, legal in actions)
    ),
    st.sampled_from([0.0, 0.123, 0.5, 0.789, 1 - 2**-53]),
)
def test_every_rule_is_a_distribution_over_legal_actions(rule, strength, actions, uniform):
    q, legal = (np.array(column) for column in zip(*actions, strict=True))
    p = probabilities(rule, strength, q, legal)
    assert p.sum() == pytest.approx(1)
    assert p.min() > -1e-12
    assert not p[~legal].any()
    assert legal[drawn := dithering.draw(p, uniform)]
    assert dithering.choose(rule, strength, q[None], legal[None], np.array([uniform])) == drawn


def test_each_copy_draws_for_itself_at_the_stated_rates():
    q, legal = np.tile(row(0, 1), (4000, 1)), np.ones((4000, 2), bool)
    uniforms = np.random.default_rng(0).random(4000)
    actions = dithering.choose(dithering.EPSILON_GREEDY, 0.5, q, legal, uniforms)
    assert actions.mean() == pytest.approx(0.75, abs=0.02)
