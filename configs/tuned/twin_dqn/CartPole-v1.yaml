# @package _global_
defaults:
  - /tuned/ddqn/CartPole-v1

algo:
  n_step: 3 # with one step, about one seed in four ends far below 475
