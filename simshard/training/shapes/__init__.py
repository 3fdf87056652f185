"""Giving the arrays of a batch the shapes that models take."""
