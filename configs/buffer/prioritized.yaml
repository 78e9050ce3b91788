# Larger TD errors are replayed more often, with importance weights (Schaul et al. 2016)
_target_: valueq.PrioritizedReplay
capacity: 100_000
alpha: 0.6
beta: 0.4 # rises to 1 over the run
floor: 1.0e-6
