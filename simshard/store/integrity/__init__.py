"""What keeps a dataset whole: one writer at a time, recovery, and the search for damage."""
