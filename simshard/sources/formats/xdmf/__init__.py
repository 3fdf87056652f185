"""The reader of XDMF files."""
