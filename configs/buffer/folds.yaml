# For algo=offline: each network leaves out one fold of a log's episodes
_target_: valueq.FoldReplay
count: 3
