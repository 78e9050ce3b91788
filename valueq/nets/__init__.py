"""Q-networks as torch modules, with their input and output scales and their optimizer."""
