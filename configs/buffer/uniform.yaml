# Every stored transition is equally likely
_target_: valueq.UniformReplay
capacity: auto # 200,000, or as many as fit in 4 GB
