# Mixes in a share `tau` of the online network at each update
_target_: valueq.learners.target_updates.Polyak
tau: 0.02
