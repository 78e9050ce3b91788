# The observation's own numbers
_target_: valueq.values.features.Identity
bias: true
