"""Meshes as readers find them, and the CGNS zones that they become."""
