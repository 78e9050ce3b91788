# @package _global_
# Double DQN: the online network picks the next action (van Hasselt et al. 2016)
defaults:
  - dqn

backup:
  picks: online
