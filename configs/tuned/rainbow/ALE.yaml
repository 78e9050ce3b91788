# @package _global_
defaults:
  - /tuned/ddqn/ALE
  - _self_

loss:
  low: -10
  high: 10
