# 1 / sqrt(visits), for discrete or binned states
_target_: valueq.Count
scale: auto # half the size of the rewards; a number is in their unit
fraction: 0.8 # of the run, over which the scale falls to 0
bins: null
