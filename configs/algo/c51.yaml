# @package _global_
# A categorical distribution of returns (Bellemare et al. 2017)
defaults:
  - dqn
  - override /loss: categorical
