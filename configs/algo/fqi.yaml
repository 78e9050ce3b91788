# @package _global_
# Fitted Q iteration: collect B samples, then refit to new targets K times
defaults:
  - dqn

algo:
  train_every: 256 # B
  refits: 4 # K
  gradient_steps: 32 # in each regression

target:
  period: ${algo.gradient_steps}
