# @package _global_
# Two networks, each bootstrapping at the action that the other's target picks
defaults:
  - dqn

algo:
  _target_: valueq.TwinQ

backup:
  picks: online # here, the twin's target
