"""The YAML files that Hydra composes. Installed as `valueq.configs`."""
