"""Reads the results of structural and crash solvers, each through a library."""
