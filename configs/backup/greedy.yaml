# The best next action, as in Q-learning and DQN
_target_: valueq.Greedy
