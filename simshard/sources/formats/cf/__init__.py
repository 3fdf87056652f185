"""Applies the CF and UGRID conventions to xarray's datasets."""
