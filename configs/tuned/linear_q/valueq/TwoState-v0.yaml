# @package _global_
steps: 10_000
algo:
  lr: 0.01
  lr_schedule: constant
net:
  initial: [1, 0]
