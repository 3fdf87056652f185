"""Defines the settings models, and loads `simshard.yaml`."""
