"""The maths of value-based learning, as compiled functions over rows of Q-values.

Tables, linear models and networks all use these. Nothing here keeps state.
"""
