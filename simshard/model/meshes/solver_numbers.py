"""Names the fields that hold a solver's own numbers. They describe the mesh, and are no results."""

# These are their names in Exodus.
NODE_NUMBERS, ELEMENT_NUMBERS = "node_num_map", "elem_num_map"


def is_numbering(path: str) -> bool:
    """Return whether the array at a path has the solver's numbers of nodes or elements."""
    return path.endswith((f"/{NODE_NUMBERS}", f"/{ELEMENT_NUMBERS}"))
