# Larger TD errors are replayed more often, with importance weights (Schaul et al. 2016)
_target_: valueq.PrioritizedReplay
capacity: auto # 200,000, or as many as fit in 4 GB
alpha: 0.6
beta: 0.4 # rises to 1 over the run
floor: 1.0e-6
