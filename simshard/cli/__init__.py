"""The `simshard` command line."""
