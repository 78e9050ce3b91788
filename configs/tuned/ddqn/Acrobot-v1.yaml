# @package _global_
steps: 100_000
algo:
  gamma: 0.98
  train_every: 2
  centre_rewards: false
  follow_scales: false
net:
  hidden: [128, 128]
  weight_decay: 0.0
buffer:
  capacity: 20_000
explore:
  final: 0.01
