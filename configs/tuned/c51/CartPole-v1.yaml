# @package _global_
defaults:
  - /tuned/ddqn/CartPole-v1
  - _self_

net:
  hidden: [128, 128]
explore:
  final: 0.1
