# @package _global_
# An ensemble with prior networks; one member plays each episode (Osband et al. 2018)
defaults:
  - dqn
  - override /explore: greedy

steps: 100_000
algo:
  _target_: valueq.BootstrappedQ
  members: 10
  prior_scale: 3.0
  reward_scale: auto # the size of reward that the priors expect
  keep: 0.8 # the share of the data that each member learns from
  batch_size: 64
  train_every: 8
  # The priors must keep their size beside the trained networks.
  centre_rewards: false
  follow_scales: false

net:
  weight_decay: 0.0

target:
  period: 8
  tau: 0.12
