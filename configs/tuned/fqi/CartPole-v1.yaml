# @package _global_
steps: 50_000
algo:
  gamma: 0.995
  lr: 3.0e-3
  warmup: 4000
  refits: 2
buffer:
  capacity: 5000
explore:
  fraction: 0.15
