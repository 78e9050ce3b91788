# @package _global_
# The recommended method for a log: it chooses how far to trust the data
defaults:
  - bcq
  - override /buffer: folds

steps: 20_000
algo:
  _target_: valueq.OfflineQ
  lr: 1.0e-3
  batch_size: 256
  threshold: auto # 60 / the rows
  cautions: [0, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 3, 100]
  doubt: 2.0 # standard errors

net:
  dueling: true

target:
  period: 32
