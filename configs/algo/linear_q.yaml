# @package _global_
# Q-learning on features, with or without a frozen target
defaults:
  - dqn
  - override /net: linear
  - override /buffer: latest
  - override /target: none

steps: 200_000
algo:
  lr: 0.3
  batch_size: 1
  warmup: 0
  train_every: 1
  centre_rewards: false
  follow_scales: false

explore:
  start: 0.1
  final: 0.01
  fraction: 0.2
