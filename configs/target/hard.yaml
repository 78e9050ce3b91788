# Copies the online network every `period` updates
_target_: valueq.Hard
period: 64
