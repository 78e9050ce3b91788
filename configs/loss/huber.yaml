# Squared up to `delta`, and linear beyond
_target_: valueq.Huber
delta: auto # a typical reward; a number is in the rewards' unit
