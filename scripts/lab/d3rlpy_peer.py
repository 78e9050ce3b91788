"""Trains d3rlpy's DiscreteCQL on the arrays in a file, and saves its values for some states.

It runs in an environment of its own, since d3rlpy needs an older Gymnasium.
"""

import sys

import d3rlpy
import numpy as np
import torch

UPDATES = 20_000

torch.set_num_threads(1)
d3rlpy.seed(0)
log = np.load(sys.argv[1])
data = d3rlpy.dataset.MDPDataset(
    *(log[name] for name in ("obs", "action", "reward", "terminated", "truncated")),
    action_space=d3rlpy.ActionSpace.DISCRETE,
    action_size=int(log["actions"]),
)
learner = d3rlpy.algos.DiscreteCQLConfig(
    learning_rate=3e-4,
    target_update_interval=100,
    gamma=float(log["gamma"]),
    observation_scaler=d3rlpy.preprocessing.StandardObservationScaler(),
    reward_scaler=d3rlpy.preprocessing.StandardRewardScaler(mean=0, std=log["reward"].std()),
).create()
quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
learner.fit(data, UPDATES, UPDATES, **quiet)
states = log["states"]
values = [learner.predict_value(states, np.full(len(states), a)) for a in range(log["actions"])]
np.save(sys.argv[2], np.column_stack(values))
