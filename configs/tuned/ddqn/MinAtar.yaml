# @package _global_
steps: 2_000_000
algo:
  lr: 5.0e-4
  batch_size: 32
  warmup: 5000
  train_every: 4
  centre_rewards: false
  follow_scales: false
net:
  weight_decay: 0.0
  hidden: [128]
buffer:
  capacity: 100_000
target:
  period: 250
  tau: 4.0e-3
explore:
  final: 0.05
  fraction: 0.1
