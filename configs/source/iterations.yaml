# For planners: a step is one iteration on the whole model
_target_: valueq.Iterations
