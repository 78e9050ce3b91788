# @package _global_
defaults:
  - /tuned/ddqn/MinAtar
  - _self_

algo:
  cut_returns: false
