# Random network distillation (Burda et al. 2018)
_target_: valueq.RND
scale: auto # half the size of the rewards; a number is in their unit
fraction: 0.8 # of the run, over which the scale falls to 0
normalize: recent # compares an error with the recent ones; `returns` is Burda et al.'s way
hidden: [32, 32]
width: 8
lr: 1.0e-3
batch_size: 64
