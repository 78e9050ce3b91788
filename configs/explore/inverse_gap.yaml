# A non-greedy action gets 1 / (actions + lambda * its gap to the best)
_target_: valueq.explore.dithering.inverse_gap
strength: 1.0 # lambda
final_strength: 100.0
fraction: 0.2
