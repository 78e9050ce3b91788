# @package _global_
# After Dopamine's DQN with Adam (Castro et al. 2018)
steps: 10_000_000
algo:
  lr: 6.25e-5
  lr_schedule: constant
  batch_size: 32
  warmup: 20_000
  train_every: 4
  centre_rewards: false
  follow_scales: false
net:
  weight_decay: 0.0
  adam_epsilon: 1.5e-4
  hidden: [512]
  layer_norm: false
  normalize: false # rewards are clipped, and epsilon is in their unit
buffer:
  capacity: 1_000_000
target:
  period: 2000
  tau: 5.0e-4
explore:
  final: 0.01
  fraction: 0.025
eval:
  episodes: 30
  periodic_episodes: 3
