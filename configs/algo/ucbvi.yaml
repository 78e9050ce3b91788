# @package _global_
# Optimism: a bonus of c / sqrt(visits) on a counted model (Azar et al. 2017)
defaults:
  - override /features: one_hot
  - override /explore: greedy

steps: 100_000
algo:
  _target_: valueq.LeastSquares
  horizon: null
  gamma: ${if_set:${.horizon},1.0,0.99}
  per_episode: true
  train_every: 1000 # the most steps between rounds, where episodes are long
  sweeps: ${if_set:${.horizon},null,200}
  tolerance: null # null is a thousandth of the reward scale
  window: all
  max_transitions: auto # on features, a weighted sample stands in for more; null keeps all
  reward_scale: null # null follows the rewards; a number is raised if a larger reward is seen
  optimism: 0.3
  ridge: null
