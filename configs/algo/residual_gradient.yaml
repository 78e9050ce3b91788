# @package _global_
# Gradient descent on the squared TD error, through the target too (Baird 1995)
defaults:
  - linear_q

algo:
  _target_: valueq.ResidualQ
  lr: ${if_equal:${net._target_},valueq.Linear,0.3,1e-3}
