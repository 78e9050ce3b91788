# @package _global_
# Conservative Q-learning from a log (Kumar et al. 2020)
defaults:
  - ddqn
  - override /source: log

algo:
  _target_: valueq.ConservativeQ
  penalty: 0.1
