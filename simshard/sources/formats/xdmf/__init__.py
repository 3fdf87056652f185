"""Reads XDMF files."""
