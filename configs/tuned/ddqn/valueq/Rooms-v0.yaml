# @package _global_
steps: 500_000
algo:
  gamma: 0.97
  train_every: 4
buffer:
  capacity: 500_000
explore:
  final: 0.2
