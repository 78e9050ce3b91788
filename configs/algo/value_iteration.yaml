# @package _global_
# Bellman backups on a known model, to a proven error
defaults:
  - override /source: iterations

steps: 100_000
algo:
  _target_: valueq.Planner
  horizon: null
  gamma: ${if_set:${.horizon},1.0,0.99}
  tolerance: null # null is a millionth of an ordinary reward

eval:
  every: 0
