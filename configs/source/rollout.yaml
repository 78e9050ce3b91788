# Plays episodes in the environment
_target_: valueq.envs.rollout.Rollout
whole_episodes: false # true lets a learner react as soon as an episode ends
