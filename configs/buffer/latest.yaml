# No replay: each batch is the newest transitions
_target_: valueq.Latest
