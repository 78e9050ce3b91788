# @package _global_
steps: 300_000
algo:
  gamma: 0.97
  train_every: 4
buffer:
  capacity: 300_000
