# @package _global_
# Randomized values: new noise in the regression for each episode (Osband et al. 2016)
defaults:
  - override /features: auto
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
  noise: 0.3
  ridge: 1.0e-3
