# One-hot for discrete states; tiles or cosines for a bounded Box; otherwise identity
_target_: valueq.auto_features
