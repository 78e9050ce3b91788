# No preset: the defaults of the algorithm
