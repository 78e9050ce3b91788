# @package _global_
# No target network: the online one gives its own targets
