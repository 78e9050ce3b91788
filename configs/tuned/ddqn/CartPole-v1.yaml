# @package _global_
steps: 50_000
algo:
  gamma: 0.995
  lr: 2.0e-3
  warmup: 4000
  train_every: 4
  centre_rewards: false
  follow_scales: false
net:
  weight_decay: 0.0
  hidden: [256] # two layers of 64 let the cart drift off the track on one seed in twelve
buffer:
  capacity: 10_000
target:
  period: 40
  tau: 0.025
explore:
  final: 0.15
  fraction: 0.15
