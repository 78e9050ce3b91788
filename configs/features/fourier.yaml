# Cosines up to a given order (Konidaris et al. 2011)
_target_: valueq.Fourier
order: 3
low: null # null takes the bounds from the observation space
high: null
