"""Reads CGNS files, in HDF5 or ADF."""
