"""Pictures of samples, and charts of a dataset."""
