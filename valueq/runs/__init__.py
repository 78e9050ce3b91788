"""A run and its folder: building the parts, watching the trainer, and saving what it learns."""
