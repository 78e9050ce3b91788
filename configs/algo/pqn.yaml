# @package _global_
# Q(lambda) on parallel environments, with no replay or target (Gallici et al. 2024)
defaults:
  - override /explore: epsilon_greedy
  - override /net: standard
  - override /loss: squared

steps: 500_000
env:
  num_envs: 64

algo:
  _target_: valueq.ParallelQ
  gamma: 0.99
  trace_decay: 0.9 # lambda
  lr: 2.0e-3
  lr_schedule: linear
  max_grad_norm: null
  rollout_length: 32
  epochs: 3
  batch_size: 128
  centre_rewards: false
  follow_scales: false
