"""A trained policy: acting with it, saving and loading it, and exporting it."""
