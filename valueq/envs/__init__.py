"""Making environments and collecting transitions from them.

Importing this package registers the built-in environments with Gymnasium, as valueq/NAME-v0.
"""

import gymnasium as gym

# Name -> entry point and time limit.
BUILT_IN = {
    "Gridworld": ("textbook:gridworld", 100),
    "Gambler": ("textbook:gambler", None),
    "DynaMaze": ("textbook:dyna_maze", 5000),
    "MaximizationBias": ("textbook:maximization_bias", None),
    "ASplit": ("textbook:a_split", None),
    # One step from a uniform start: transitions are drawn evenly, not rolled out.
    "TwoState": ("textbook:two_state", 1),
    "Baird": ("textbook:baird", 1),
    "RandomMDP": ("textbook:random_mdp", 100),
    "Chain": ("hard_exploration:chain", None),
    "RiverSwim": ("hard_exploration:river_swim", 20),
    "DeepSea": ("hard_exploration:deep_sea", None),
    "Rooms": ("hard_exploration:rooms", 200),
}

for _name, (_entry_point, _time_limit) in BUILT_IN.items():
    gym.register(f"valueq/{_name}-v0", f"valueq.envs.{_entry_point}", max_episode_steps=_time_limit)
