# @package _global_
# Double, dueling, noisy, prioritized, n-step and categorical (Hessel et al. 2018)
defaults:
  - ddqn
  - override /loss: categorical
  - override /buffer: prioritized

algo:
  n_step: 3
  cut_returns: true
  warmup: auto # a tenth of the run, since noise alone seldom finds a sparse reward

net:
  dueling: true
  noisy: true

buffer:
  alpha: 0.5

# The noise explores. Without it, epsilon-greedy takes over.
explore:
  start: ${if_equal:${oc.select:net.noisy},true,0.0,1.0}
  final: ${if_equal:${oc.select:net.noisy},true,0.0,0.02}
