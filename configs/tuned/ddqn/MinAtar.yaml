# @package _global_
steps: 2_000_000
algo:
  lr: 5.0e-4
  batch_size: 32
  warmup: 5000
  train_every: 4
net:
  hidden: [128]
target:
  period: 250
  tau: 4.0e-3
explore:
  fraction: 0.1
