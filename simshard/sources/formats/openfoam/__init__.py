"""The reader of OpenFOAM cases."""
