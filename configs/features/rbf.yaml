# Gaussians on a lattice
_target_: valueq.RadialBasis
centres: 8
width: 0.7
low: null # null takes the bounds from the observation space
high: null
