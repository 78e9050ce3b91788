# @package _global_
# DQN on outcomes drawn from a learned neural model
defaults:
  - dqn

steps: 100_000
algo:
  train_every: 2
  centre_rewards: false
  follow_scales: false

net:
  weight_decay: 0.0

explore:
  final: 0.05
  fraction: 0.2

model:
  _target_: valueq.Dynamics
  hidden: [64, 64]
  lr: 3.0e-3
