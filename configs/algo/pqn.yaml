# @package _global_
# Q(lambda) on parallel environments, with no replay or target (Gallici et al. 2024)
defaults:
  - override /explore: epsilon_greedy
  - override /net: standard
  - override /loss: squared

steps: 500_000
env:
  num_envs: 64

algo:
  _target_: valueq.ParallelQ
  gamma: 0.99
  trace_decay: 0.65 # lambda
  lr: 7.0e-4
  lr_schedule: linear
  max_grad_norm: null
  rollout_length: 32
  epochs: 4
  batch_size: 64
  centre_rewards: ${if_equal:${oc.select:net._target_},valueq.Neural,true,false}
  follow_scales: true

net:
  hidden: auto # [128, 128], or [512] after the convolutions of a large image
  dueling: ${if_equal:${oc.select:net.action_input},true,false,true}
  weight_decay: 0.1

# Lambda-returns take in the cost of random actions, but with none, unplayed actions are forgotten.
explore:
  final: 0.03
  fraction: 0.15 # with no replay, little that is learned while acting at random lasts
