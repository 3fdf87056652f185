"""Makes the sample of one run, in a worker."""
