# @package _global_
defaults:
  - /tuned/ddqn/Acrobot-v1
