"""`algo=auto` finds a clock in the observation, and then plans for the deadline."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import valueq
from valueq.config.composing import Composer

DAYS = 6
COLUMNS = {
    "elapsed": lambda env: env.day,
    "share left": lambda env: 1 - env.day / env.days,
    "weekday": lambda env: env.day % 5,
    "constant": lambda env: 3,
    "wear": lambda env: env.day + env.worked,
    "place in a data set": lambda env: env.first + env.day,
}


class Season(gym.Env):
    """Working pays 1 a day. With `may_quit`, resting ends the episode with a blank."""

    observation_space, action_space = spaces.Box(0, 1e6, (2,)), spaces.Discrete(2)

    def __init__(self, column="elapsed", days=DAYS, may_quit=False):
        self.column, self.days, self.may_quit = COLUMNS[column.replace("_", " ")], days, may_quit

    def seen(self):
        return np.float32([self.np_random.random(), self.column(self)])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day, self.worked, self.first = 0, 0, self.np_random.integers(1000)
        return self.seen(), {}

    def step(self, action):
        self.day, self.worked = self.day + 1, self.worked + action
        quits = bool(self.may_quit and not action)
        return self.seen() * (not quits), float(action), quits, self.day == self.days, {}


SEASON = f"env={__name__}:Season net.hidden=[32]"


@pytest.mark.parametrize(
    ("words", "has_deadline"),
    [
        ("", True),
        ("+env.kwargs.column=share_left +env.kwargs.days=700", True),
        ("+env.kwargs.may_quit=true", True),
        ("env.history=3", True),
        ("+env.kwargs.days=0 env.max_episode_steps=50", True),
        ("+env.kwargs.days=0", False),
        ("+env.kwargs.column=weekday", False),
        ("+env.kwargs.column=constant", False),
        ("+env.kwargs.column=wear", False),
        ("+env.kwargs.column=place_in_a_data_set", False),
    ],
)
def test_only_a_count_of_the_episodes_steps_is_a_clock(build, words, has_deadline):
    algo = build(f"{SEASON} {words}").config["algo"]
    assert (algo["gamma"], algo["deadline"]) == (0.999 if has_deadline else 0.99, has_deadline)


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        ("algo.gamma=0.9", (0.9, True)),
        ("algo.deadline=false", (0.99, False)),
        ("algo.deadline=true +env.kwargs.column=constant", (0.999, True)),
        ("steps=2000 +env.kwargs.days=201", (0.99, False)),
    ],
)
def test_given_settings_stand_and_bound_the_search(build, words, wanted):
    algo = build(f"{SEASON} {words}").config["algo"]
    assert (algo["gamma"], algo["deadline"]) == wanted


def test_q_is_what_is_left_to_earn_before_a_truncation():
    words = f"{SEASON} steps=5000 algo.batch_size=32 target.period=16 eval.every=0 eval.episodes=1"
    policy = valueq.load(run := valueq.train(overrides=words.split()).dir)
    assert Composer().job([f"init={run}"]).config["algo"]["deadline"] is True
    values = [policy.q_values(np.float32([0.5, day])).max() for day in range(DAYS)]
    np.testing.assert_allclose(values, range(DAYS, 0, -1), atol=0.1)
