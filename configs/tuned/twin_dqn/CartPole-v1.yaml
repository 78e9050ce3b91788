# @package _global_
defaults:
  - /tuned/ddqn/CartPole-v1
