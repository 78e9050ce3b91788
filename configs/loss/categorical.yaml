# A distribution over a fixed support, by cross-entropy (Bellemare et al. 2017)
_target_: valueq.Categorical
atoms: 51
low: null # null follows the rewards
high: null
