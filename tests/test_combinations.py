"""Random combinations of groups and keys either finish, or are refused with a cause."""

import random

import pytest

from valueq.cli import catalog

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
