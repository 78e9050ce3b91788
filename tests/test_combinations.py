"""Random combinations of groups and keys finish or are refused, and no setting is ignored."""

import random

import pytest

from valueq import RunError, UsageError
from valueq.config import catalog
from valueq.config.composing import Composer

ENVS = ["FrozenLake-v1", "CartPole-v1", "MountainCar-v0", "Assorted-v0", "valueq/Gambler-v0"]
KEYS = [
    "++algo.horizon=7",
    "algo.gamma=1",
    "algo.gamma=0",
    "++algo.n_step=3",
    "++algo.window=newest",
    "++algo.max_grad_norm=1",
    "++net.dueling=true",
    "++net.noisy=true",
    "++net.action_input=true",
    "++net.hidden=[]",
    "++buffer.capacity=3",
    "env.num_envs=9",
    "env.clip_rewards=true",
    "env.max_episode_steps=2",
    "engine=torch",
    "checkpoint.every=50",
]
GROUPS = [f"{group}={name}" for group in catalog.PART_GROUPS for name in catalog.options(group)]
SHORT = {"warmup": 120, "train_every": 40, "rollout_length": 2, "sweeps": 2}


@pytest.mark.parametrize("seed", range(120))
def test_a_run_finishes_or_is_refused(cli, seed):
    rng = random.Random(seed)
    words = [f"algo={rng.choice(list(catalog.options('algo')))}", f"env={rng.choice(ENVS)}"]
    shown = cli("train", "--cfg", "job", *words)[1]
    words += [f"algo.{key}={value}" for key, value in SHORT.items() if f"  {key}:" in shown]
    words += ["steps=200", "eval.episodes=1", "eval.every=100", "eval.max_steps=5"]
    status, _, err = cli("train", *words, *rng.sample(GROUPS + KEYS * 2, rng.randint(1, 3)))
    assert status in (0, 2) or "diverged" in err, err
    assert status == 0 or len(err.split()) > 5


# Under these, every part has its turn within a brief run.
BRIEF = {
    "algo": {"warmup": 20, "train_every": 7, "rollout_length": 2},
    "target": {"period": 4},
    "explore": {"start": 0.9, "final": 0.1, "fraction": 0.9},
}
OTHER_VALUES = {
    "capacity": 20,
    "delta": 1e-3,
    "floor": 1,
    "hidden": [8],
    "max_grad_norm": 1e-3,
    "n_step": 2,
    "strength": 50,
    "reward_scale": 30,
    "window": "newest",
    "activation": "tanh",
}
SWAPS = {"linear": "constant", "online": "target"}
# An exact or converged solution meets any of these limits, so changing one may change nothing.
LIMITS = {"sweeps", "tolerance"}


def other_value(key, value):
    if key in OTHER_VALUES or isinstance(value, str):
        return OTHER_VALUES.get(key) or SWAPS[value]
    if isinstance(value, bool):
        return not value
    if isinstance(value, float):
        return value / 2 or 0.5
    return value // 2 if value and value > 1 else 3


def learned(trained, words):
    """The weights, or the message of a refusal or a divergence."""
    try:
        weights = trained(" ".join(words)).learner.estimate().saved()[1]
    except (UsageError, RunError) as error:
        return str(error)
    return [array.tobytes() for array in weights.values()]


def brief_run(rng, trained):
    """A random combination that trains, its config, and what it learns."""
    while True:
        words = [f"algo={rng.choice(list(catalog.options('algo')))}", "tuned=none", "steps=400"]
        words += rng.choice(
            [["env=valueq/RandomMDP-v0", "+env.kwargs.states=12"], ["env=CartPole-v1"]]
        )
        words += rng.sample(GROUPS, rng.randint(0, 2))
        try:
            config = Composer().job(words).config
        except UsageError:
            continue
        for name, section in BRIEF.items():
            given = section.keys() & config.get(name, {}).keys()
            words += [f"{name}.{key}={section[key]}" for key in sorted(given)]
        if not isinstance(weights := learned(trained, words), str):
            return words, Composer().job(words).config, weights


@pytest.mark.parametrize("seed", range(30))
def test_a_setting_changes_what_is_learned_or_is_refused(trained, seed):
    rng = random.Random(seed)
    words, config, weights = brief_run(rng, trained)
    settings = [
        (f"{name}.{key}", other_value(key, value))
        for name in ("algo", "backup", "model", *catalog.PART_GROUPS)
        for key, value in config.get(name, {}).items()
        if key not in ("_target_", *LIMITS)
        and (key != "normalize" or "env=CartPole-v1" in words)  # Classes have no scale.
    ]
    for key, value in rng.sample(settings, min(len(settings), 3)):
        assert learned(trained, [*words, f"{key}={value}"]) != weights, f"{key}={value} in {words}"
