"""Models of the environment, learned from its transitions."""
