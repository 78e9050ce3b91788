# @package _global_
# Two tables: one picks the next action, the other values it (van Hasselt 2010)
defaults:
  - q_learning

steps: 1_000_000
algo:
  double: true

backup:
  picks: online # the table that is being updated
