# Probability proportional to exp(Q / temperature)
_target_: valueq.boltzmann
temperature: auto # a typical reward; a number is in the rewards' unit
final_temperature: auto # a tenth of a typical reward
fraction: 0.2
