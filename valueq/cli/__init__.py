"""The commands, and the composing of configs. Only this package imports Hydra."""
