"""Reads parameters from a table, a file in each run, or the names of the runs."""
