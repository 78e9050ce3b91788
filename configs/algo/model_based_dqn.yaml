# @package _global_
# DQN on outcomes drawn from a learned neural model
defaults:
  - dqn

model:
  _target_: valueq.Dynamics
  hidden: [64, 64]
  lr: 3.0e-3
