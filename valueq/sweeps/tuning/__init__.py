"""A search for settings with Optuna, which ends in a preset."""
