# 1 / sqrt(visits), for discrete or binned states
_target_: valueq.explore.bonuses.counts.Count
scale: 0.1
fraction: 0.6 # of the run, over which the scale falls to 0
bins: null
