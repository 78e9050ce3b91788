# @package _global_
# Q-learning on a table (Watkins 1989)
defaults:
  - override /backup: greedy
  - override /features: one_hot
  - override /explore: epsilon_greedy

steps: 500_000
algo:
  _target_: valueq.TabularQ
  gamma: 0.99
  lr: 1.0 # any other value is a constant step, unless lr_power is set too
  lr_power: ${if_equal:${.lr},1,0.6,0} # the step is lr / visits^lr_power
  n_step: 1
  trace_decay: 0.0 # lambda, for eligibility traces

explore:
  final: 0.2
  fraction: 0.8
