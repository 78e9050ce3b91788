# @package _global_
defaults:
  - /tuned/ddqn/MinAtar
