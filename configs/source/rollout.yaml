# Plays episodes in the environment
_target_: valueq.Rollout
