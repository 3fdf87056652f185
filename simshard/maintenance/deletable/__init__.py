"""Finds the runs whose files can be deleted, since the dataset holds them."""
