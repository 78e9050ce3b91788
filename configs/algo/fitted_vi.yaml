# @package _global_
# Value iteration with a linear or neural V, on a known model
defaults:
  - value_iteration
  - override /net: linear

steps: 2000
algo:
  _target_: valueq.FittedPlanner
  # For net=standard. null is 3e-3, 256 and 20.
  lr: null
  batch_size: null
  gradient_steps: null
