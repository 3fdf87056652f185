"""The reader of CGNS files, in HDF5 or ADF."""
