"""Reads a dataset over a network, through a local cache."""
