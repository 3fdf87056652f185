"""Runs work in this process, in a process pool or on Dask, and shows its progress."""
