"""Watching a run, which never changes it: curves, evaluation and exact figures."""
