# @package _global_
algo:
  gamma: 0.97
  train_every: 4
  centre_rewards: false
  follow_scales: false
net:
  weight_decay: 0.0
buffer:
  capacity: 500_000
explore:
  final: 0.2
  fraction: 0.2
