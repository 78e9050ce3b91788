# @package _global_
# Behaviour cloning: the action that the log's rule would most likely take
defaults:
  - override /source: log
  - override /net: standard

steps: 10_000
algo:
  _target_: valueq.Cloning
  gamma: 0.99 # for the estimate
  lr: 3.0e-3
  batch_size: 256
