# @package _global_
steps: 50_000
algo:
  gamma: 0.995
  lr: 3.0e-3
  warmup: 4000
  train_every: 4
buffer:
  capacity: 5000 # recent data keeps the values sharp at the ends of the track
target:
  period: 40
  tau: 0.025
explore:
  fraction: 0.15
