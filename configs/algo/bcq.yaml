# @package _global_
# Batch-constrained Q-learning from a log (Fujimoto et al. 2019)
defaults:
  - ddqn
  - override /source: log

algo:
  _target_: valueq.ConstrainedQ
  threshold: 0.3
