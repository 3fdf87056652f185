"""Reads Exodus II files."""
