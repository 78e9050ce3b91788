# A row of features that you give for each state
_target_: valueq.Matrix
rows: ???
