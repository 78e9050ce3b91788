# A table: one feature for each state, or each cell of a binned Box
_target_: valueq.OneHot
bins: null # for each continuous column; null is 20
low: null # null takes the bounds from the observation space
high: null
