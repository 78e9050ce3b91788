# A stack of dense layers
_target_: valueq.values.neural.Neural
hidden: [64, 64]
activation: relu
layer_norm: true
action_input: false # true takes (s, a) in and gives one value
normalize: true # fits the scales of observations and rewards
