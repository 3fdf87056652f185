"""Converts a sample to its description and members, and back."""
