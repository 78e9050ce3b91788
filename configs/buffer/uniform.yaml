# Every stored transition is equally likely
_target_: valueq.replay.uniform.UniformReplay
capacity: 100_000
