# The observation's own numbers
_target_: valueq.Identity
bias: true
