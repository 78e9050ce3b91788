"""How a learner explores: by dithering its actions, and by bonuses for what is new."""
