"""What a dataset's numbers mean: the axes, components, units and origin of each feature."""
