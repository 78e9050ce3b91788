# Every stored transition is equally likely
_target_: valueq.UniformReplay
capacity: 100_000
