# @package _global_
steps: 3_000_000
env:
  num_envs: 32
algo:
  lr: 1.0e-3
  epochs: 2
  centre_rewards: false
  follow_scales: false
net:
  hidden: [128]
  dueling: false
  weight_decay: 0.0
explore:
  final: 0.05
  fraction: 0.1
