# 1 / sqrt(the count that a density model implies) (Bellemare et al. 2016)
_target_: valueq.PseudoCount
scale: auto # half the size of the rewards; a number is in their unit
fraction: 0.8 # of the run, over which the scale falls to 0
bins: null
