"""The reader of VTK's legacy and XML files."""
