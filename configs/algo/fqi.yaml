# @package _global_
# Fitted Q iteration: collect B samples, then refit to new targets K times
defaults:
  - dqn

steps: ${if_set:${data.file},32_000,100_000}
algo:
  train_every: 256 # B
  refits: 4 # K
  gradient_steps: 32 # in each regression
  centre_rewards: false
  follow_scales: false

net:
  weight_decay: 0.0

explore:
  final: 0.05
  fraction: 0.2

target:
  period: ${algo.gradient_steps}
