"""Reads OpenFOAM cases."""
