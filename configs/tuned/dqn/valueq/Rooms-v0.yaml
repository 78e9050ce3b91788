# @package _global_
defaults:
  - /tuned/ddqn/valueq/Rooms-v0
