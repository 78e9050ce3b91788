# @package _global_
algo:
  gamma: 0.995
  lr: 1.0e-3
net:
  hidden: [256]
explore:
  final: 0.1
