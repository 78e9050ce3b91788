# A non-greedy action gets 1 / (actions + lambda * its gap to the best)
_target_: valueq.inverse_gap
strength: auto # lambda; auto is 1 / a typical reward
final_strength: auto # 100 / a typical reward
fraction: 0.2
