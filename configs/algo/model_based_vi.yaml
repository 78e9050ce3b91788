# @package _global_
# Value iteration on a model made by counting
defaults:
  - lsvi
  - override /features: one_hot

algo:
  sweeps: ${if_set:${.horizon},null,1000}
  tolerance: null # null is a billionth of each value
