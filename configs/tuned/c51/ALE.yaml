# @package _global_
defaults:
  - /tuned/ddqn/ALE
  - _self_

algo:
  lr: 2.5e-4
net:
  adam_epsilon: 3.125e-4
loss:
  low: -10
  high: 10
