# @package _global_
# Q-learning that also replays a counted model (Sutton 1990)
defaults:
  - q_learning

steps: 200_000
algo:
  _target_: valueq.DynaQ
  planning_steps: 10
