"""A search for settings with Optuna, which ends in a preset."""

# The search as it was asked for, written before it starts, so that it can be resumed.
REQUEST = "tune.json"
