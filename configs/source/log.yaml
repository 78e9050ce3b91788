# A table of past decisions, given as data=FILE; a step is one update
_target_: valueq.Logged
