"""Where work runs: in this process, in a process pool or on Dask, with progress bars."""
