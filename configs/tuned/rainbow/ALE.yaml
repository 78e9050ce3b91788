# @package _global_
defaults:
  - /tuned/ddqn/ALE
  - _self_

algo:
  cut_returns: false
loss:
  low: -10
  high: 10
