# Copies the online network every `period` updates
_target_: valueq.learners.target_updates.Hard
period: 64
