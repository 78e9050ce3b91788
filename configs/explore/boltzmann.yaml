# Probability proportional to exp(Q / temperature)
_target_: valueq.explore.dithering.boltzmann
temperature: 1.0
final_temperature: 0.1
fraction: 0.2
