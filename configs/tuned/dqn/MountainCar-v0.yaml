# @package _global_
defaults:
  - /tuned/ddqn/MountainCar-v0
