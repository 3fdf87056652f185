"""Turns samples into the objects of the VTK library, which is an extra."""
