# @package _global_
# A table that learns the values of its own exploring policy (Rummery and Niranjan 1994)
defaults:
  - q_learning
  - override /backup: sampled
