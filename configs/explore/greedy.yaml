# The best action, with ties broken at random
_target_: valueq.greedy
