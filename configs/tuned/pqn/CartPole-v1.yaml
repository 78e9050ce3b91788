# @package _global_
algo:
  gamma: 0.995
  trace_decay: 0.9
  lr: 1.0e-3
  epochs: 3
  batch_size: 128
  centre_rewards: false
  follow_scales: false
net:
  hidden: [256]
  dueling: false
  weight_decay: 0.0
explore:
  final: 0.1
  fraction: 0.2
