# @package _global_
# Double, dueling, noisy, prioritized, n-step and categorical (Hessel et al. 2018)
defaults:
  - ddqn
  - override /loss: categorical
  - override /buffer: prioritized
  - override /explore: greedy

algo:
  n_step: 3

net:
  dueling: true
  noisy: true

buffer:
  alpha: 0.5
