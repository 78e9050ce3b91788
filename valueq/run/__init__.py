"""A run from start to finish: its parts, its folder and its checkpoints."""
