"""Finds runs, and reads them and their parameters."""
