# @package _global_
steps: 10_000_000
algo:
  lr: 1.0e-4
  lr_schedule: constant
  batch_size: 32
  warmup: 20_000
  train_every: 4
net:
  hidden: [512]
  layer_norm: false
buffer:
  capacity: 1_000_000
target:
  period: 2000
  tau: 5.0e-4
explore:
  final: 0.01
  fraction: 0.1
eval:
  episodes: 30
  periodic_episodes: 3
