# @package _global_
# Evaluate the policy, exactly or by a few sweeps, and improve it
defaults:
  - value_iteration

algo:
  sweeps: null # null evaluates exactly; a number makes it modified policy iteration
