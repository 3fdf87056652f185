"""Reads Tecplot's ASCII files."""
