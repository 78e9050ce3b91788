"""Many runs at once: on this machine, through a launcher, or in a search for settings."""
