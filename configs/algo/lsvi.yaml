# @package _global_
# Least-squares value iteration, on a table or by ridge regression
defaults:
  - override /features: auto
  - override /explore: epsilon_greedy

steps: ${if_set:${data.file},2000,300_000}
algo:
  _target_: valueq.LeastSquares
  horizon: null
  gamma: ${if_set:${.horizon},1.0,0.99}
  train_every: 1000
  sweeps: ${if_set:${.horizon},null,5} # regressions in each round
  window: all # or newest, or a number of steps
  pessimism: ${if_set:${data.file},0.0,null} # in typical rewards; null counts on untried actions
  max_transitions: auto # on features, a weighted sample stands in for more; null keeps all
  ridge: null # null is 0 on a table and 0.01 on features

explore:
  final: 0.2
  fraction: 0.8
