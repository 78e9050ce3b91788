# @package _global_
# Linear in the features, trained by plain gradient descent
defaults:
  - override /features: auto

net:
  _target_: valueq.Linear
  initial: null
  factored: auto
