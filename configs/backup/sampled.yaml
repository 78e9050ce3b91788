# The action that was really played next, as in SARSA; for tables
_target_: valueq.Sampled
