# Draws an outcome of every state and action in turn, from a known model
_target_: valueq.Draws
