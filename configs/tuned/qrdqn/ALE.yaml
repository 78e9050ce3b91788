# @package _global_
defaults:
  - /tuned/ddqn/ALE
  - _self_

algo:
  lr: 5.0e-5
net:
  adam_epsilon: 3.125e-4
loss:
  atoms: 200
  kappa: 1.0
