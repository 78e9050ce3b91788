"""Composing a config from YAML files and overrides, with Hydra."""
