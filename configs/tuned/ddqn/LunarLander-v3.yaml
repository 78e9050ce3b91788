# @package _global_
algo:
  lr: 1.5e-3
net:
  hidden: [96, 96, 96]
  normalize: false
buffer:
  capacity: 25_000
# Layer norm keeps so close a target stable, and a landing's reward travels back sooner.
target:
  period: 2
  tau: 0.5
explore:
  final: 0.08
  fraction: 0.08
