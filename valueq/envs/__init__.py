"""Making environments and collecting transitions from them.

Importing this package registers the built-in environments with Gymnasium, as valueq/NAME.
"""

import gymnasium as gym

# Name -> entry point and time limit.
BUILT_IN = {
    "Gridworld-v0": ("textbook:gridworld", 100),
    "Gambler-v0": ("textbook:gambler", None),
    "DynaMaze-v0": ("textbook:dyna_maze", 5000),
    "MaximizationBias-v0": ("textbook:maximization_bias", None),
    "ASplit-v0": ("textbook:a_split", None),
    # One step from a uniform start: transitions are drawn evenly, not rolled out.
    "TwoState-v0": ("textbook:two_state", 1),
    "Baird-v0": ("textbook:baird", 1),
    "RandomMDP-v0": ("textbook:random_mdp", 100),
    "Chain-v0": ("hard_exploration:chain", None),
    "RiverSwim-v0": ("hard_exploration:river_swim", 20),
    "DeepSea-v0": ("hard_exploration:deep_sea", None),
    "Rooms-v0": ("hard_exploration:rooms", 200),
    "Acrobot-v1": ("control:Acrobot", 500),
    "MountainCar-v0": ("control:MountainCar", 200),
}

for _name, (_entry_point, _time_limit) in BUILT_IN.items():
    gym.register(f"valueq/{_name}", f"valueq.envs.{_entry_point}", max_episode_steps=_time_limit)
