# Random network distillation (Burda et al. 2018)
_target_: valueq.RND
scale: auto # half the size of the rewards; a number is in their unit
fraction: 0.8 # of the run, over which the scale falls to 0
normalize: recent # compares an error with the recent ones; `returns` is Burda et al.'s way
hidden: [64, 64]
width: 32 # with few outputs, a new place is often predicted well by chance
lr: 1.0e-3
batch_size: 64
