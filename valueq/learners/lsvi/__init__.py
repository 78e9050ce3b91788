"""Least-squares value iteration, on a table or on features, with optimism or noise if asked."""
