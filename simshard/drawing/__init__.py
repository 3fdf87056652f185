"""Draws pictures of samples, and charts of a dataset."""
