"""A user's part that breaks its protocol stops the run, where a kernel would read past an array."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import valueq
from valueq.errors import RunError, UsageError
from valueq.qfunctions.features import EVERY, encoded
from valueq.spaces import Spaces
from valueq.transitions import Transitions

SPACES = Spaces(Box(0, 1, (2,)), Discrete(2))


@dataclass
class Given(valueq.Replay):
    drawn: tuple

    def sample(self, count):
        return self.drawn


def sampled(slots, weights):
    replay = Given(SPACES, np.random.default_rng(0), 10, 1, (slots, weights))
    replay.ring.add(Transitions.zeros(4, SPACES))
    return replay.sample(2)


def test_a_replay_rule_may_give_plain_lists():
    slots, weights = sampled([3, 0], [1, 2])
    assert (slots.tolist(), slots.dtype, weights.dtype) == ([3, 0], np.int64, np.float64)


@pytest.mark.parametrize(
    ("slots", "weights"),
    [([4, 0], [1, 1]), ([-1, 0], [1, 1]), ([0], [1]), ([0.5, 1], [1, 1]), ([0, 1], [1])],
)
def test_slots_that_hold_nothing_are_refused(slots, weights):
    with pytest.raises(RunError, match="must give 2 whole numbers from 0 to 3"):
        sampled(slots, weights)


class Fixed(valueq.Features):
    def __init__(self, *encoding):
        self.spaces, self.size, self.encoding = SPACES, 3, encoding

    def encode(self, obs):
        return self.encoding


@pytest.mark.parametrize(
    "encoding", [([[3]], [[1]]), ([[-1]], [[1]]), ([[0, 1]], [[1]]), ([0], [1]), (EVERY, [[1, 1]])]
)
def test_features_beyond_their_size_are_refused(encoding):
    with pytest.raises(RunError, match="indexes from 0 to 2"):
        encoded(Fixed(*encoding), SPACES.observations.zeros(1))


class Halves(valueq.OneHot):
    def encode(self, obs, xp=np):
        indexes, values = super().encode(obs, xp)
        return indexes // 2, values


def test_a_table_does_not_ignore_a_subclasss_encoding(trained):
    words = "env=FrozenLake-v1 features._target_=test_own_parts.Halves steps=2000"
    with pytest.raises(UsageError, match="use algo=linear_q"):
        trained(f"algo=q_learning {words}")
    q = trained(f"algo=lsvi {words}").learner.estimate().values(np.float32([[8], [9], [10]]))
    assert q[0].tolist() == q[1].tolist() != q[2].tolist()


def test_a_tables_rows_are_those_that_it_reads_at_each_step():
    spaces = Spaces(Discrete(3), Discrete(2), horizon=4)
    table = valueq.Table.zeros(valueq.OneHot(spaces))
    obs = np.float32([[2, 0], [1, 3]])
    table.q[table.rows(obs)] = [[1, 2], [3, 4]]
    assert table.values(obs).tolist() == [[1, 2], [3, 4]]
    with pytest.raises(ValueError, match=r"needs \(12, 2\)"):
        valueq.Table(table.features, np.zeros((3, 2)))


class Diverging(valueq.Learner):
    def __init__(self, features, explore):
        self.table = valueq.Table.zeros(features)

    def act(self, obs, legal):
        return legal.argmax(axis=1)

    def learn(self, block):
        self.table.q[3] = np.nan

    def estimate(self):
        return self.table


def test_a_learner_that_ends_with_nan_does_not_finish(cli):
    Path("algo").mkdir()
    Path("algo/lost.yaml").write_text(
        "# @package _global_\n"
        "defaults: [override /features: one_hot, override /explore: greedy]\n"
        "algo: {_target_: test_own_parts.Diverging, gamma: 0.9}"
    )
    words = "--config-dir . algo=lost env=Blackjack-v1 steps=9 hydra.run.dir=run"
    status, _, err = cli("train", *words.split())
    assert (status, "has diverged" in err) == (1, True), err
    assert not list(Path("run").glob("*.safetensors"))
