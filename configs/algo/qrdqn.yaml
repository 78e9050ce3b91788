# @package _global_
# Quantiles of the return (Dabney et al. 2018)
defaults:
  - dqn
  - override /loss: quantile
