# The mean over next actions under the exploring rule, as in expected SARSA
_target_: valueq.Expected
