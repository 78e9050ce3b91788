# @package _global_
# Deep Q-learning with replay and a target network (Mnih et al. 2015)
defaults:
  - override /backup: greedy
  - override /buffer: uniform
  - override /target: hard
  - override /explore: epsilon_greedy
  - override /net: standard
  - override /loss: squared

algo:
  _target_: valueq.GradientQ
  gamma: 0.99
  lr: 2.0e-3
  lr_schedule: linear
  max_grad_norm: null # clipping mutes the rare large errors at the end of an episode
  batch_size: 128
  n_step: 1
  warmup: 1000
  train_every: 2
  gradient_steps: 1
