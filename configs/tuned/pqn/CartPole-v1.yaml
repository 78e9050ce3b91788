# @package _global_
env:
  num_envs: 64
algo:
  gamma: 0.995
  final_trace_decay: null
  rollout_length: 32
  epochs: 3
  centre_rewards: false
  follow_scales: false
net:
  hidden: [256]
  dueling: false
  weight_decay: 0.0
explore:
  final: 0.1
  fraction: 0.2
