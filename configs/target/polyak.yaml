# Mixes in a share `tau` of the online network at each update
_target_: valueq.Polyak
tau: 0.02
