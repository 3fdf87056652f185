"""Finding runs, and reading them and their parameters."""
