# A random action with probability epsilon
_target_: valueq.epsilon_greedy
start: 1.0
final: 0.05
fraction: 0.2 # of the run, over which epsilon falls
non_greedy: false # true draws among the non-greedy actions only
