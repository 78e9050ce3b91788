# Quantiles of the return, by quantile regression (Dabney et al. 2018)
_target_: valueq.Quantile
atoms: 32
kappa: auto # a typical reward; a number is in the rewards' unit
