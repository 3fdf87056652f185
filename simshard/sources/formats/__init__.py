"""Holds one reader for each format that solvers write."""
