"""The settings models, and the loader of `simshard.yaml`."""
