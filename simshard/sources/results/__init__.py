"""Finds the results among one run's files, and puts them together."""
