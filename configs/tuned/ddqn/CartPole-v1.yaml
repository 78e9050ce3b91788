# @package _global_
steps: 50_000
algo:
  lr: 4.0e-3
target:
  period: 32
  tau: 0.03
explore:
  fraction: 0.15
