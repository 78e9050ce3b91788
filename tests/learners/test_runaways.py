"""States in which costs have run away set no scale, and count for less in an update."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from valueq.clock import Clock
from valueq.learners.centring import Centre
from valueq.learners.runaways import Runaways
from valueq.replay.ring import Ring
from valueq.spaces import Spaces
from valueq.transitions import Transitions

SPACES = Spaces(spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2))


class Told:
    """A Q-function whose value is the observation."""

    def values(self, obs):
        return obs.repeat(2, axis=1)


def watcher(reach=0.0):
    return Runaways(Told(), SPACES.actions, Centre(Clock(1), is_on=False), reach)


def steps(values, rewards):
    made = Transitions.zeros(len(values), SPACES)
    made.obs[:, 0], made.reward[:] = values, rewards
    return made


@pytest.mark.parametrize("unit", [1e-4, 1, 1e5])
def test_costs_that_have_added_up_are_left_out(unit):
    rewards = -unit * np.append(np.ones(1800), np.linspace(100, 5000, 200))
    played, runaways = steps(100 * rewards, rewards), watcher()
    assert runaways.usual(played, played, 0.0).reward.tolist() == [-unit] * 1800
    assert runaways.reach == pytest.approx(20 * unit)


@given(st.integers(0, 2**32 - 1), st.floats(1, 1e6), st.floats(0.001, 0.15), st.booleans())
def test_a_single_large_cost_or_prize_is_no_runaway(seed, size, chance, is_prize):
    rng = np.random.default_rng(seed)
    rewards = np.where(rng.random(1000) < chance, size if is_prize else -size, -0.01)
    played, runaways = steps(rewards, rewards), watcher()
    assert runaways.usual(played, played, 0.0) is played
    assert not runaways.reach


def test_a_far_row_fades_by_its_value_and_not_by_its_error():
    gradient = np.array([[1, 0], [0, 1], [1e6, 0], [1, 0], [1, 0], [0, 1]], np.float32)
    watcher(reach=10.0).fade(gradient, np.array([-995.0, -15, 5, 5, 5, 500]))
    np.testing.assert_allclose(gradient.sum(axis=1), [0.01, 0.5, 1e6, 1, 1, 1])


def test_the_newest_steps_are_found_across_the_rings_end():
    ring = Ring(SPACES, 10)
    ring.add(steps(range(13), range(13)))
    assert ring.newest(5, rows=3).reward.tolist() == [8, 10, 12]
    assert ring.newest(50, rows=50).reward.tolist() == list(range(3, 13))


class Heap(gym.Env):
    """One piece leaves in each step, and the action brings up to 4. A heap of 2 costs nothing."""

    observation_space, action_space = spaces.Box(0, np.inf, (1,)), spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        self.size = 0
        return np.float32([0]), {}

    def step(self, action):
        self.size = max(self.size + int(action) - 1, 0)
        return np.float32([self.size]), -(float(self.size - 2) ** 2), False, False, {}


gym.register("Heap-v0", Heap, max_episode_steps=300)


@pytest.mark.parametrize("follows", [True, False])
def test_scales_return_to_the_usual_while_the_buffer_still_holds_runaways(trained, follows):
    words = "steps=20000 algo.gamma=0.9 algo.batch_size=32 net.hidden=[32,32]"
    learner = trained(f"env=Heap-v0 {words} algo.follow_scales={follows}").learner
    assert learner.buffer.ring.filled().reward.min() < -50_000
    assert (learner.online.network.unit < 1000) == follows
