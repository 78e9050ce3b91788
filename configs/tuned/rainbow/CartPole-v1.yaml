# @package _global_
defaults:
  - /tuned/c51/CartPole-v1
