"""SARSA, expected SARSA, n-step returns and eligibility traces on tables."""

import numpy as np
import pytest

from valueq import UsageError, trainer
from valueq.transitions import Transitions

pytestmark = pytest.mark.slow(every=3)

ALPHA, GAMMA, EPSILON = 0.3, 0.9, 0.4
STEADY = f"explore.start={EPSILON} explore.final={EPSILON}"
CONSTANT = f"algo.lr={ALPHA} algo.gamma={GAMMA} {STEADY}"


def played(parts):
    """Trains, and returns every transition in order."""
    records, learn = [], parts.learner.learn
    parts.learner.learn = lambda block: (records.append(block.records.copy()), learn(block))[1]
    list(trainer.train(parts.source, parts.learner, parts.clock))
    return Transitions(np.concatenate(records))


def whole_episodes(steps):
    """Lists of (state, action, reward), each of an episode that terminated."""
    rows = list(zip(steps.obs[:, 0].astype(int), steps.action, steps.reward, strict=True))
    ends = np.flatnonzero(steps.ended) + 1
    return [rows[first:end] for first, end in zip([0, *ends], ends, strict=False)]


def next_value(q, state, action, backup):
    greedy = q[state].max()
    return {"sampled": q[state, action], "greedy": greedy}.get(
        backup, (1 - EPSILON) * greedy + EPSILON * q[state].mean()
    )


def until_an_episode_ends(build, words):
    """A run's steps and its table, cut at the last end of an episode."""
    words = f"algo=q_learning env=FrozenLake-v1 {CONSTANT} {words}"
    steps = np.flatnonzero(played(build(f"{words} steps=4000")).ended)[-1] + 1
    parts = build(f"{words} steps={steps}")
    return whole_episodes(played(parts)), parts.learner.acting.q


@pytest.mark.parametrize("n", [1, 3])
@pytest.mark.parametrize("backup", ["sampled", "expected", "greedy"])
def test_n_step_updates_match_the_textbook_loop(build, backup, n):
    episodes, table = until_an_episode_ends(build, f"backup={backup} algo.n_step={n}")
    q = np.zeros_like(table)
    for episode in episodes:
        for time, (state, action, _) in enumerate(episode):
            target = sum(GAMMA**k * step[2] for k, step in enumerate(episode[time : time + n]))
            if time + n < len(episode):
                target += GAMMA**n * next_value(q, *episode[time + n][:2], backup)
            q[state, action] += ALPHA * (target - q[state, action])
    assert np.count_nonzero(q) > 10
    np.testing.assert_allclose(table, q, atol=1e-12)


@pytest.mark.parametrize("backup", ["sampled", "expected", "greedy"])
def test_traces_match_the_textbook_loop(build, backup):
    episodes, table = until_an_episode_ends(build, f"backup={backup} algo.trace_decay=0.8")
    q = np.zeros_like(table)
    for episode in episodes:
        trace = np.zeros_like(q)
        for (state, action, reward), after in zip(episode, [*episode[1:], None], strict=True):
            error = reward + (GAMMA * next_value(q, *after[:2], backup) if after else 0)
            explores = after and q[after[:2]] < q[after[0]].max()
            trace[state, action] = 1
            q += ALPHA * (error - q[state, action]) * trace
            trace *= 0 if backup == "greedy" and explores else GAMMA * 0.8
    assert np.count_nonzero(q) > 10
    np.testing.assert_allclose(table, q, atol=1e-4)


@pytest.mark.parametrize(
    "learner",
    ["algo=q_learning", "algo=linear_q", "algo=ddqn algo.warmup=100 net.hidden=[8]"],
)
def test_the_expected_backup_at_epsilon_0_is_the_greedy_one(trained, learner):
    common = f"{learner} env=Taxi-v4 steps=600 explore.start=0 explore.final=0"
    rows = np.float32(np.arange(500)[:, None])
    expected, greedy = (
        trained(f"{common} backup={name}").learner.estimate().values(rows)
        for name in ("expected", "greedy")
    )
    np.testing.assert_allclose(expected, greedy, atol=1e-5)


@pytest.mark.parametrize(
    "words",
    [
        "algo=sarsa algo.lr_power=0.9",
        "algo=sarsa algo.lr_power=0.9 algo.trace_decay=0.5 env.num_envs=3",
        "algo=expected_sarsa",
        "algo=double_q backup=expected",
        "algo=linear_q backup=expected",
        "algo=dqn backup=expected algo.batch_size=32",
    ],
)
def test_the_saved_q_is_that_of_the_exploring_policy(trained, words):
    """The second state pays 2 for the greedy action and -1 for the other, taken 20% of the time."""
    parts = trained(f"{words} env=Fork-v0 steps=6000 algo.gamma=0.9 {STEADY}")
    q = parts.learner.estimate().values(np.float32([[0], [1]]))
    np.testing.assert_allclose(q[0], [0.9 * (0.8 * 2 - 0.2), 1], atol=0.13)


@pytest.mark.parametrize(
    "algo", ["sarsa", "expected_sarsa algo.n_step=3", "sarsa algo.trace_decay=1"]
)
def test_a_time_limit_still_bootstraps(trained, algo):
    parts = trained(f"algo={algo} env=Constant-v0 env.max_episode_steps=5 {CONSTANT} steps=2000")
    assert parts.learner.estimate().values(np.float32([[1]])).item() == pytest.approx(10, abs=1e-3)


def test_on_the_cliff_sarsa_keeps_off_the_edge_and_earns_more_while_training(build):
    """Sutton and Barto's example 6.6."""
    common = "env=CliffWalking-v1 algo.gamma=1 algo.lr=0.5 explore.start=0.1 explore.final=0.1"
    earned, greedy = {}, {}
    for algo in ("q_learning", "sarsa", "expected_sarsa"):
        parts = build(f"algo={algo} {common} steps=12000 eval.max_steps=50")
        episodes = whole_episodes(played(parts))[-250:]
        earned[algo] = np.mean([sum(step[2] for step in episode) for episode in episodes])
        greedy[algo] = parts.monitor.evaluator.score(parts.learner.estimate(), 1).mean
    assert greedy["q_learning"] == -13 > greedy["expected_sarsa"]
    assert min(earned["sarsa"], earned["expected_sarsa"]) > earned["q_learning"] + 10


@pytest.mark.parametrize(
    ("words", "told"),
    [
        ("algo=dqn backup=sampled", "only a table"),
        ("algo=residual_gradient backup=expected", "backup=greedy"),
        ("algo=sarsa source=draws algo.n_step=2", "source=rollout"),
        ("algo=q_learning source=draws explore.final=0.5", "remove explore.final"),
        ("algo=c51 backup=expected", "loss=squared"),
        ("algo=double_q algo.trace_decay=0.5", "single table"),
    ],
)
def test_what_cannot_work_is_refused(build, words, told):
    with pytest.raises(UsageError, match=told):
        build(f"env=FrozenLake-v1 {words}")
