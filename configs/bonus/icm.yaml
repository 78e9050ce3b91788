# Curiosity: a forward model's error in learned features (Pathak et al. 2017)
_target_: valueq.ICM
scale: auto # half the size of the rewards; a number is in their unit
fraction: 0.8 # of the run, over which the scale falls to 0
normalize: returns # with `recent`, it does not cross the rooms grid
hidden: [64, 64]
width: 8
lr: 1.0e-3
batch_size: 32
