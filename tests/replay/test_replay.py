import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st

from valueq.clock import Clock
from valueq.replay import sum_tree
from valueq.replay.prioritized import PrioritizedReplay
from valueq.replay.ring import Ring
from valueq.replay.uniform import UniformReplay
from valueq.spaces import Spaces
from valueq.transitions import Transitions

SPACES = Spaces(Box(-np.inf, np.inf, (1,)), Discrete(300))


def steps(rewards, ends="", gamma=0.5):
    """Step i goes from observation i to i + 0.5. In `ends`, T terminates and C cuts short."""
    block = Transitions.zeros(len(rewards), SPACES)
    ends = np.array(list(ends.ljust(len(rewards), ".")))
    block.obs[:, 0] = np.arange(len(rewards))
    block.next_obs[:] = block.obs + 0.5
    block.reward[:] = rewards
    block.discount[:] = np.where(ends == "T", 0, gamma)
    block.ended[:] = ends != "."
    return block


def read(ring, slots, n_step=1):
    batch = Transitions.zeros(len(slots), SPACES)
    ring.read(np.array(slots), n_step, batch)
    return batch


def prioritized(filled, capacity=1000, alpha=1.0, beta=1.0, clock=None):
    rng = np.random.default_rng(0)
    replay = PrioritizedReplay(SPACES, rng, capacity, 1, clock or Clock(100), alpha, beta, 1e-12)
    replay.ring.add(steps([0] * filled))
    replay.sample(1)
    return replay


def leaves(replay):
    return replay.tree[len(replay.tree) // 2 :]


def test_values_come_back_unchanged():
    block = steps([1e-300])
    block.obs[0], block.action[0] = 300.25, 299
    ring = Ring(SPACES, 4)
    ring.add(block)
    batch = read(ring, [0])
    assert (batch.obs[0, 0], batch.action[0], batch.reward[0]) == (300.25, 299, 1e-300)


def test_an_n_step_return_stops_at_a_time_limit_and_still_bootstraps():
    ring = Ring(SPACES, 10)
    ring.add(steps([1, 2, 100], ".C."))
    batch = read(ring, [0], n_step=3)
    assert (batch.reward[0], batch.discount[0], batch.next_obs[0, 0]) == (2, 0.25, 1.5)


@given(
    st.lists(st.tuples(st.integers(-9, 9), st.sampled_from("....TC")), min_size=1, max_size=30),
    st.integers(1, 12),
    st.integers(1, 5),
    st.integers(1, 20),
)
def test_the_ring_agrees_with_a_list(history, capacity, n_step, block_size):
    rewards, ends = zip(*history, strict=True)
    everything, ring = steps(rewards, "".join(ends)), Ring(SPACES, capacity)
    for first in range(0, len(history), block_size):
        ring.add(everything[first : first + block_size])
    kept = range(max(len(history) - capacity, 0), len(history))
    assert len(ring) == len(kept)

    batch = read(ring, [time % capacity for time in kept], n_step)
    for row, first in enumerate(kept):
        span = range(first, min(first + n_step, len(history)))
        last = next((time for time in span if ends[time] != "."), span[-1])
        assert batch.obs[row, 0] == first
        assert batch.next_obs[row, 0] == last + 0.5
        assert batch.reward[row] == sum(0.5**k * r for k, r in enumerate(rewards[first : last + 1]))
        assert batch.discount[row] == (ends[last] != "T") * 0.5 ** (last - first + 1)


def test_uniform_replay_draws_the_filled_slots_evenly():
    replay = UniformReplay(SPACES, np.random.default_rng(0), 100, 1)
    replay.ring.add(steps([0] * 4))
    slots, weights = replay.sample(8000)
    np.testing.assert_allclose(np.bincount(slots) / 8000, [0.25] * 4, atol=0.02)
    assert (weights == 1).all()


@given(st.lists(st.integers(0, 50), min_size=1, max_size=40).filter(any), st.integers(0, 2**32))
def test_the_sum_tree_agrees_with_a_running_sum(priorities, seed):
    tree = sum_tree.empty(len(priorities))
    sum_tree.assign(tree, np.arange(len(priorities)), np.array(priorities, float))
    shares = np.random.default_rng(seed).random(20)
    expected = np.searchsorted(np.cumsum(priorities), shares * sum(priorities), side="right")
    np.testing.assert_array_equal(sum_tree.find(tree, shares), expected)


def test_the_tree_neither_drifts_nor_draws_an_empty_slot():
    replay, rng = prioritized(3), np.random.default_rng(1)
    for _ in range(50_000):
        replay.reprioritize(rng.integers(3, size=2), 10 ** rng.uniform(-8, 8, 2))
    assert replay.tree[1] == pytest.approx(leaves(replay).sum(), rel=1e-15)
    assert sum_tree.find(replay.tree, np.linspace(0, 1, 1001)).max() < 3


def test_probabilities_and_weights_follow_the_priorities():
    replay = prioritized(2)
    replay.reprioritize(np.array([0, 1]), np.array([1.0, -4.0]))
    slots, weights = replay.sample(1000)
    assert (slots == 1).mean() == pytest.approx(0.8, abs=0.002)
    np.testing.assert_allclose(weights, np.where(slots == 0, 1, 0.25))


def test_a_new_transition_gets_the_largest_priority_and_evicts_the_oldest():
    replay = prioritized(3, capacity=3, alpha=0.5)
    replay.reprioritize(np.arange(3), np.array([1.0, 16.0, 9.0]))
    replay.ring.add(steps([0]))
    replay.sample(1)
    np.testing.assert_allclose(leaves(replay), [4, 4, 3, 0])


def test_beta_rises_to_one_and_stops():
    clock = Clock(100)
    beta = prioritized(1, beta=0.4, clock=clock).annealed_beta
    for clock.step, expected in [(0, 0.4), (50, 0.7), (100, 1), (500, 1)]:
        assert beta.now() == pytest.approx(expected)


def test_alpha_zero_is_uniform():
    replay = prioritized(4, alpha=0.0)
    replay.reprioritize(np.arange(4), np.array([0.0, 1.0, 1e3, 1e6]))
    slots, weights = replay.sample(400)
    assert np.bincount(slots).tolist() == [100] * 4
    assert (weights == 1).all()


@pytest.mark.parametrize("copies", [1, 3])
def test_without_replay_a_batch_still_spans_n_steps(trained, copies):
    words = f"algo=linear_q env=MountainCar-v0 algo.n_step=3 algo.gamma=0.5 env.num_envs={copies}"
    learner = trained(f"{words} steps=30").learner
    batch = learner.read_batch(learner.buffer.sample(1)[0])
    assert (batch.reward.tolist(), batch.discount.tolist()) == ([-1.75], [0.125])
