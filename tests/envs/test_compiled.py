import inspect
import re

import compiled_envs
import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import valueq
from valueq.errors import RunError, UsageError
from valueq.monitor.board import read_curves
from valueq.sources import batched

SHELF = "env=compiled_envs:Shelf algo=q_learning eval.episodes=2 eval.every=0"


@pytest.mark.parametrize(("ours", "theirs"), [("Acrobot-v1",) * 2, ("MountainCar-v0",) * 2])
def test_a_built_in_task_is_gymnasiums_step_for_step(ours, theirs):
    ours, theirs, ends = gym.make(f"valueq/{ours}"), gym.make(theirs), 0
    assert (ours.observation_space, ours.spec.max_episode_steps) == (
        theirs.observation_space,
        theirs.spec.max_episode_steps,
    )
    for seed in range(4):
        np.testing.assert_allclose(ours.reset(seed=seed)[0], theirs.reset(seed=seed)[0], atol=1e-6)
        rng, outcome = np.random.default_rng(seed), [None, 0, False, False]
        while not any(outcome[2:4]):
            state = ours.unwrapped.state = np.array(theirs.unwrapped.state, float)
            action = 2 * (state[-1] > 0) if rng.random() < 0.9 else rng.integers(3)
            outcome, wanted = ours.step(action), theirs.step(action)
            np.testing.assert_allclose(outcome[0], wanted[0], atol=1e-5)
            assert outcome[1:4] == wanted[1:4]
        ends += outcome[2]
    assert ends


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", [compiled_envs.Shelf, compiled_envs.Drift])
def test_it_passes_gymnasiums_checker(kind):
    assert check_env(kind(), skip_render_check=True) is None


@pytest.mark.parametrize(
    "words",
    [
        f"{SHELF} +env.kwargs.demand=3.0 +env.kwargs.prices=[2.0,1.0,5.0]",
        "env=compiled_envs:Drift algo=ddqn algo.warmup=300 env.max_episode_steps=7",
        "env=compiled_envs:Drift algo=ddqn algo.warmup=300 net.factored=true",
        "env=compiled_envs:Parts algo=q_learning",
    ],
)
def test_compiled_steps_are_the_uncompiled_ones(trained, words):
    fast, slow = (trained(f"{words} steps=400 env.vector={each}") for each in ("auto", "sync"))
    assert type(fast.source.envs).__name__ == "Batched"
    np.testing.assert_array_equal(fast.played.records, slow.played.records)
    assert fast.source.report() == pytest.approx(slow.source.report())


@pytest.mark.parametrize("words", [SHELF, "env=compiled_envs:Drift algo=pqn net.factored=true"])
def test_a_compiled_evaluation_scores_as_one_episode_after_another_does(words):
    words += " env.num_envs=4 steps=400 eval.episodes=300 eval.max_steps=10"
    run = valueq.train(overrides=words.split())
    saved = run.result["eval"]
    plain = valueq.evaluate(run, episodes=300, seed=saved["seed"], overrides=["eval.max_steps=10"])
    assert plain.summary() == pytest.approx(saved)


def test_many_copies_resume_exactly():
    def train(steps):
        words = f"{SHELF} env.num_envs=8 explore.fraction=0 log_every=200 steps={steps}"
        return valueq.train(overrides=words.split())

    whole, extended = train(1600), valueq.resume(train(800), 1600)
    for tag in ("train/return", "info/sold", "train/q_mean"):
        np.testing.assert_array_equal(*(read_curves(each.dir)[tag] for each in (whole, extended)))


def test_what_cannot_compile_is_named_by_file_and_line(cli):
    status, _, err = cli("train", "env=compiled_envs:Wordy")
    line = inspect.getsourcelines(compiled_envs.Wordy.transition)[1] + 2
    assert status == 2 and re.search(rf"compiled_envs.py, line {line}: .* 'cost' of self", err), err


def test_an_early_mistake_is_told_with_its_line_before_training(cli):
    status, _, err = cli("train", *SHELF.split(), "+env.kwargs.prices=[1.0,2.0]", "env.num_envs=4")
    line = inspect.getsourcelines(compiled_envs.Shelf.transition)[1] + 2
    assert status == 2 and re.search(rf"IndexError.*compiled_envs.py, line {line}", err), err
    assert "Did you mean demand" in cli("train", *SHELF.split(), "+env.kwargs.demnd=1")[2]


def count(env, *words):
    common = ["steps=800", "env.num_envs=4", "eval.episodes=2", "eval.every=0"]
    return valueq.train("q_learning", env, [*common, *words])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"transition": lambda self, state, action, rng: 1.0}, r"must return \(reward, term"),
        ({"transition": lambda self, state, action, rng: (np.random.rand(), False)}, "from rng"),
        ({"transition": compiled_envs.fill_tank}, "integers cannot hold 0.5"),
        ({"start": compiled_envs.clear_scratch}, "Parameters cannot change"),
        ({"start": lambda self, rng: np.zeros((1, 1))}, "one dimension"),
        ({"mask": lambda self, state: np.array([0, 0, -np.inf])}, "only true or false"),
        ({"observe": lambda self, state: state + 0.5}, "cannot hold"),
    ],
)
def test_a_mistake_that_would_give_a_wrong_result_is_refused(changes, cause):
    with pytest.raises(UsageError, match=cause):
        count(type("Mistaken", (compiled_envs.Count,), changes))


def test_a_late_index_out_of_range_is_an_error_even_in_a_helper_that_was_compiled():
    with pytest.raises(RunError, match="compiled environment raised IndexError"):
        count(compiled_envs.Overrun)


def test_a_step_of_its_own_is_not_skipped():
    class Taxed(compiled_envs.Count):
        def step(self, action):
            obs, reward, *rest = super().step(action)
            return obs, reward - 5.0 * (action == 2), *rest

    assert count(Taxed, "steps=3000").result["eval"]["mean"] == 10


@pytest.mark.slow
def test_it_is_compiled_again_only_if_a_value_that_it_reads_has_changed(monkeypatch):
    def paid(prize):
        monkeypatch.setattr(compiled_envs, "PRIZE", prize)
        run = count(compiled_envs.Prized, "+env.kwargs.time_limit=10001", "+env.kwargs.length=3")
        assert read_curves(run.dir)["info/wait"][-1][-1] == 3
        return run.result["eval"]["mean"] / 10001, len(batched._COMPILED)

    (one, kinds), *others = map(paid, (1.0, 5.0, 1.0))
    assert [one, *others] == [1, (5, kinds + 1), (1, kinds + 1)]
