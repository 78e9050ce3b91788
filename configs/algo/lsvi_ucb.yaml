# @package _global_
# Optimism: an elliptical bonus after ridge regression (Jin et al. 2020)
defaults:
  - ucbvi
  - override /features: auto

algo:
  ridge: 1.0e-3
