"""From many runs to curves and a table over seeds."""
