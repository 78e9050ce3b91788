# @package _global_
defaults:
  - /tuned/ddqn/CartPole-v1
  - _self_

algo:
  cut_returns: false
