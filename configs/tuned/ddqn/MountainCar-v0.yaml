# @package _global_
steps: 120_000
algo:
  lr: 4.0e-3
  train_every: 4
buffer:
  capacity: 120_000
target:
  period: 150
  tau: 0.013
# Every step costs 1, so untried states look best and the greedy policy explores by itself.
explore:
  final: 0.01
  fraction: 0.02
