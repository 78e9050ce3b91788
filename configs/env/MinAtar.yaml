# Every MinAtar/ game. Sticky actions are its own default.
kwargs:
  sticky_action_prob: 0.1
