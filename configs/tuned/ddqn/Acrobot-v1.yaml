# @package _global_
algo:
  gamma: 0.98
net:
  hidden: [128, 128]
buffer:
  capacity: 20_000
explore:
  final: 0.01
  fraction: 0.1
