# @package _global_
# SARSA with the mean over next actions in place of a sample (van Seijen et al. 2009)
defaults:
  - q_learning
  - override /backup: expected
