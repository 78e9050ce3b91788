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
weight_decay: 0.0 # as in AdamW, on every layer's weights but the last
adam_epsilon: 1.0e-8
conv: null # [[channels, kernel, stride], ...]; null suits the image's size
brightest: auto # what each image is divided by; null is its bound, which auto lowers for a dim one
