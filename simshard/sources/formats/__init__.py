"""One reader for each format that solvers write."""
