"""Writes one HTML page that describes a dataset."""
