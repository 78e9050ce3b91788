"""`valueq train -m`, and `valueq resume` on a sweep."""

from valueq.sweeps.sweep import resume, start

__all__ = ["resume", "start"]
