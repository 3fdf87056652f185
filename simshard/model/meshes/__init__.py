"""Holds meshes as readers find them, and turns them into CGNS zones."""
