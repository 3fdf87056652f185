"""Reads VTK's legacy and XML files."""
