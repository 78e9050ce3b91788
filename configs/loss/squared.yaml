# Half the squared TD error
_target_: valueq.squared
