"""What a checkpoint holds, and what it refuses to go on from."""

import collections
import json
import random
import shutil
import signal
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import valueq
from valueq.run import training
from valueq.run.checkpoint import Checkpoint
from valueq.spaces import Spaces
from valueq.transitions import Transitions

SPACES = Spaces(gym.spaces.Discrete(2), gym.spaces.Discrete(2))
TABLE = "algo=q_learning env=Corridor-v0 steps=300 eval.episodes=1 hydra.run.dir=run"


class Corridor(gym.Env):
    """Its class attributes stand for code that its author edits between two runs."""

    length, trouble = 5, None
    action_space = gym.spaces.Discrete(2)

    def __init__(self):
        self.observation_space = gym.spaces.Discrete(self.length)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return 0, {}

    def step(self, action):
        if Corridor.trouble:
            Corridor.trouble()
        self.place = max(self.place + 2 * action - 1, 0)
        at_end = self.place == self.length - 1
        return self.place, float(at_end), at_end, False, {}


gym.register("Corridor-v0", Corridor, max_episode_steps=20)


class Holder:
    STATE = ("value",)

    def __init__(self, value):
        self.value = value


def round_trip(fresh, value, other_fresh):
    """Saves a part that began as `fresh` and is now `value`, and restores it into another."""
    part, other = Holder(fresh), Holder(other_fresh)
    saving, loading = (Checkpoint({"part": p}, {"env": {"id": ""}}, SPACES) for p in (part, other))
    part.value = value
    saving.save(Path())
    loading.load(Path())
    return other.value


LEAVES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
DATA = st.recursive(
    LEAVES | st.binary() | st.sets(st.integers()) | st.frozensets(st.tuples(st.text())),
    lambda inner: (
        st.lists(inner)
        | st.tuples(inner, inner)
        | st.lists(inner).map(lambda items: collections.deque(items, 7))
        | st.dictionaries(LEAVES | st.tuples(st.integers()), inner)
    ),
    max_leaves=6,
)


@given(DATA, DATA)
def test_plain_data_comes_back_whatever_it_was_at_the_start(fresh, value):
    restored = round_trip(fresh, value, fresh)
    assert (restored, type(restored)) == (value, type(value))


def test_grown_lists_and_dicts_of_arrays_keep_their_types():
    counts = collections.defaultdict(int, {(1, 2): np.float32(0.1)})
    value = [counts, collections.deque([np.arange(3, dtype=np.int8)], 2), torch.ones(2)]
    tally, window, tensor = round_trip([], value, [collections.defaultdict(int)])
    assert (tally[1, 2], type(tally[1, 2]), tally["new"]) == (np.float32(0.1), np.float32, 0)
    assert (window.maxlen, window[0].dtype, window[0].tolist()) == (2, np.int8, [0, 1, 2])
    assert tensor.equal(torch.ones(2))


def test_arrays_that_began_as_one_come_back_apart():
    shared = np.zeros(2)
    restored = round_trip([shared] * 2, [np.ones(2), np.full(2, 2.0)], [shared.copy()] * 2)
    assert np.array(restored).tolist() == [[1, 1], [2, 2]]


def test_a_module_its_optimizer_and_generators_go_on_exactly():
    def make():
        module = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
        generators = torch.Generator(), random.Random(), np.random.RandomState()
        return module, torch.optim.Adam(module.parameters()), *generators

    def step(module, adam, generator, python, legacy):
        adam.zero_grad()
        inputs = torch.rand(4, 2, generator=generator) * python.random() * legacy.rand()
        module(inputs).pow(3).sum().backward()
        adam.step()
        return [tensor.tolist() for tensor in module.state_dict().values()]

    parts = make()
    step(*parts)
    assert step(*round_trip(parts, parts, make())) == step(*parts)


def test_what_cannot_be_restored_is_refused_before_training_or_as_soon_as_it_appears():
    with pytest.raises(valueq.UsageError, match=r"part\.value\.0 is a PosixPath"):
        round_trip([Path()], [], [])
    with pytest.raises(valueq.RunError, match="a Linear that was made during training"):
        round_trip(None, torch.nn.Linear(1, 1), None)


def test_transitions_and_single_steps_come_back():
    block = Transitions.zeros(3, SPACES)
    block.reward[:], block.obs[:, 0] = [1, 2, 3], [0, 1, 0]
    some, step = round_trip([], [block[1:], block[1]], [])
    assert (step.reward, step.obs.tolist(), some.reward.tolist()) == (2, [1], [2, 3])
    some.reward[0] = 7
    assert some[0].reward == 7


class Forgetful:
    def __init__(self):
        self.counts, self.rng, self.path = np.zeros(2), np.random.default_rng(0), Path()
        self.constant = np.ones(100_000)

    def step(self):
        self.counts[0] += self.rng.random()
        self.latest = [self.counts.sum()]
        return self.latest


def test_what_a_users_part_changes_is_saved_even_if_it_lists_nothing():
    part, other = Forgetful(), Forgetful()
    saving, loading = (Checkpoint({"part": p}, {"env": {"id": ""}}, SPACES) for p in (part, other))
    part.step()
    saving.save(Path())
    loading.load(Path())
    assert other.latest == part.latest
    assert other.step() == part.step()
    assert Path("checkpoint.safetensors").stat().st_size < part.constant.nbytes / 10


def files_of(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*") if path.is_file()}


@pytest.mark.parametrize(
    ("words", "old", "new", "told"),
    [
        ("algo=linear_q buffer=prioritized", "capacity: 200000", "capacity: 50", "buffer.capacity"),
        ("", "gamma: 0.99", "gamma: 0.5", "algo.gamma was 0.99 and is now 0.5"),
        ("", "lr_power: 0.6", "lr_power: 0.6\n  double: true", "algo.double was not set"),
    ],
)
def test_resume_names_an_edited_setting(cli, words, old, new, told):
    cli("train", *f"{TABLE} {words}".split())
    config = Path("run/config.yaml")
    config.write_text(config.read_text().replace(old, new))
    before = files_of("run")
    status, _, err = cli("resume", "run", "steps=400")
    assert (status, told in err) == (2, True), err
    assert files_of("run") == before


def test_how_a_run_is_watched_may_change(cli):
    cli("train", *TABLE.split())
    config = Path("run/config.yaml")
    config.write_text(config.read_text().replace("episodes: 1\n", "episodes: 3\n"))
    assert training.resume(Path("run"), 400).result["eval"]["episodes"] == 3


def test_resume_names_a_space_that_has_grown(cli, monkeypatch):
    cli("train", *TABLE.split())
    monkeypatch.setattr(Corridor, "length", 9)
    status, _, err = cli("resume", "run", "steps=400")
    assert status == 2
    assert "the observation space was Discrete(5) and is now Discrete(9)" in err


def test_resume_follows_a_model_file_that_moved_but_not_one_that_changed(cli):
    np.savez("old.npz", P=np.ones((1, 1, 1)), R=[[1]])
    cli("train", *TABLE.split(), "env=old.npz", "eval.max_steps=2")
    Path("old.npz").rename("new.npz")
    config = Path("run/config.yaml")
    config.write_text(config.read_text().replace("old.npz", "new.npz"))
    assert cli("resume", "run", "steps=400")[0] == 0
    np.savez("new.npz", P=np.ones((1, 1, 1)), R=[[2]])
    assert "new.npz have changed" in cli("resume", "run", "steps=500")[2]


@pytest.mark.parametrize("ending", ["fails", "is interrupted"])
def test_a_finished_run_stays_until_its_extension_has_finished(cli, monkeypatch, ending):
    cli("train", *TABLE.split(), "checkpoint.every=100")
    before, troubles = files_of("run"), [ending]
    whole = training.resume(Path(shutil.copytree("run", "whole")), 900)

    def trouble():
        if Path("run/extension/checkpoint.safetensors").exists() and troubles and troubles.pop():
            signal.raise_signal(signal.SIGINT) if ending == "is interrupted" else 1 / 0

    with monkeypatch.context() as patch:
        patch.setattr(Corridor, "trouble", trouble)
        assert cli("resume", "run", "steps=900")[0] == {"fails": 1, "is interrupted": 130}[ending]
    assert files_of("run") == before

    assert cli("resume", "run")[0] == 0
    assert json.loads(Path("run/result.json").read_text())["steps"] == 900
    np.testing.assert_array_equal(valueq.load("run").q.q, valueq.load(whole.dir).q.q)
    assert not Path("run/extension").exists()


@pytest.mark.parametrize("name", ["result.json", "policy.safetensors", "best.safetensors"])
def test_a_file_of_the_users_is_never_overwritten(cli, name):
    Path("run").mkdir()
    Path("run", name).write_text("mine")
    status, _, err = cli("train", *TABLE.split())
    assert (status, name in err) == (2, True)
    assert files_of("run") == {name: b"mine"}


@pytest.mark.parametrize("name", ["policy.safetensors", "checkpoint.safetensors"])
def test_a_file_with_a_zeroed_tail_is_refused(cli, name):
    cli("train", *TABLE.split())
    content = Path("run", name).read_bytes()
    kept = 8 + int.from_bytes(content[:8], "little") + 8
    Path("run", name).write_bytes(content[:kept].ljust(len(content), b"\0"))
    status, _, err = cli(*("eval run" if "policy" in name else "resume run steps=400").split())
    assert (status, f"{name} is damaged" in err) == (2, True)
