# Every ALE/ game: sticky actions, and the preprocessing of Mnih et al. (2015).
clip_rewards: true
max_episode_steps: 108_000 # frames, which is 30 minutes
kwargs:
  frameskip: 1
  repeat_action_probability: 0.25
wrappers:
  - _target_: gymnasium.wrappers.AtariPreprocessing
    noop_max: 0
  - _target_: gymnasium.wrappers.FrameStackObservation
    stack_size: 4
