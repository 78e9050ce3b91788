# Squared up to `delta`, and linear beyond
_target_: valueq.learners.losses.Huber
delta: 1.0
