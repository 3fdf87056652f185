"""Finds the Prefect server for a command or a flow, or starts one that has a password."""
