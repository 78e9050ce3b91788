# @package _global_
# No intrinsic reward
