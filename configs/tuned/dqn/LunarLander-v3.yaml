# @package _global_
defaults:
  - /tuned/ddqn/LunarLander-v3
