# Dense layers, after convolutions if there are images
_target_: valueq.Neural
hidden: [64, 64]
activation: relu
layer_norm: true
dueling: false
noisy: false
action_input: false # true takes (s, a) in and gives one value
factored: auto # a head for each component of the action; auto is where there are over 256 actions
normalize: true # fits the scales of observations and rewards
conv: null # [[channels, kernel, stride], ...]; null suits the image's size
