"""Trains every algorithm briefly, in one environment and in several. Run with NUMBA_BOUNDSCHECK=1.

Numba reads that setting once, so this needs a process of its own.
"""

from contextlib import ExitStack

import many_parts  # noqa: F401
import numpy as np
import probes
from algorithms import ONLINE

from valueq import trainer
from valueq.bellman.targets import best_action
from valueq.config.composing import Composer
from valueq.run.parts import Parts

BRIEF = {"warmup": 110, "train_every": 20, "rollout_length": 2, "sweeps": 2, "batch_size": 9}
MORE = [
    "lsvi algo.window=newest",
    "lsvi env=MountainCar-v0 algo.window=30",
    "linear_q env=MountainCar-v0 algo.n_step=3 bonus=pseudo_count",
    "rainbow env=Assorted-v0 buffer.capacity=50",
    "ddqn env=Sum-v0 +env.kwargs={sizes:[9,2,20],length:3} env.history=5 buffer.capacity=20",
]


def train(words):
    with ExitStack() as cleanup:
        parts = Parts(Composer().job(words).config, cleanup)
        list(trainer.train(parts.source, parts.learner, parts.clock, parts.reward_sizes))
        assert parts.learner.updates


try:
    best_action(np.zeros(2), np.ones(1, bool))
    raise SystemExit("Indexes are not being checked.")
except IndexError:
    pass

for algo in [*ONLINE, *MORE]:
    words = f"env=FrozenLake8x8-v1 steps=200 algo={algo}".split()
    config = Composer().job(words).config
    words += [f"algo.{key}={n}" for key, n in BRIEF.items() if probes.above(config["algo"], key, n)]
    for copies in (1, 37) if "explore" in config else (1,):
        print(*words, copies, flush=True)
        train([*words, f"env.num_envs={copies}"])
