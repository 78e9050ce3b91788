# 1 / sqrt(visits), for discrete or binned states
_target_: valueq.explore.bonuses.counts.Count
scale: 0.5
fraction: 0.8 # of the run, over which the scale falls to 0
bins: null
