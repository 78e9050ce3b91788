# @package _global_
steps: 3_000_000
env:
  num_envs: 32
algo:
  trace_decay: 0.65
  lr: 1.0e-3
  epochs: 2
  batch_size: 64
net:
  hidden: [128]
explore:
  fraction: 0.1
