"""Logs of past decisions: reading a table, choosing its columns, and putting its rows in order."""
