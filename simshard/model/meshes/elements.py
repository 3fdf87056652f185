"""Describes where the nodes of each kind of element lie.

An element is spelt as its nodes in order, each by the corners that it lies between: `01` is the
middle of the edge from corner 0 to corner 1. Any permutation follows from two such spellings.
"""

from functools import cache

# The descriptor of a zone whose elements of lower dimensions are shells and beams, and not faces.
STRUCTURE = "Structure"

CORNERS = {"NODE": 1, "BAR": 2, "TRI": 3, "QUAD": 4, "TETRA": 4, "PYRA": 5, "PENTA": 6, "HEXA": 8}
_DIMENSIONS = {"NODE": 0, "BAR": 1, "TRI": 2, "QUAD": 2, "NGON": 2}

# What follows the corners, in CGNS. Elements with fewer nodes take the start of it.
BEYOND_CORNERS = {
    "NODE": "",
    "BAR": "01",
    "TRI": "01 12 20",
    "QUAD": "01 12 23 30 0123",
    "TETRA": "01 12 20 03 13 23",
    "PYRA": "01 12 23 30 04 14 24 34 0123",
    "PENTA": "01 12 20 03 14 25 34 45 53 0143 1254 2035",
    "HEXA": "01 12 23 30 04 15 26 37 45 56 67 74 0123 0154 1265 2376 0374 4567 01234567",
}
# VTK and XDMF take the top edges before the upright ones, and a hexahedron's faces by axis.
VTK_ORDER = BEYOND_CORNERS | {
    "PENTA": "01 12 20 34 45 53 03 14 25 0143 1254 2035",
    "HEXA": "01 12 23 30 45 56 67 74 04 15 26 37 0374 1265 0154 2376 0123 4567 01234567",
}
# The sizes of the linear and quadratic elements.
SIZES = {
    "NODE": (1,),
    "BAR": (2, 3),
    "TRI": (3, 6),
    "QUAD": (4, 8, 9),
    "TETRA": (4, 10),
    "PYRA": (5, 13, 14),
    "PENTA": (6, 15, 18),
    "HEXA": (8, 20, 27),
}
_MIRRORED_CORNERS = {
    "BAR": "10",
    "TRI": "021",
    "QUAD": "0321",
    "TETRA": "0213",
    "PYRA": "03214",
    "PENTA": "021354",
    "HEXA": "03214765",
}
# The corners of each side, anticlockwise from outside. The sides are in CGNS's order.
SIDES = {
    "TRI": "01 12 20",
    "QUAD": "01 12 23 30",
    "TETRA": "021 013 123 203",
    "PYRA": "0321 014 124 234 304",
    "PENTA": "0143 1254 2035 021 345",
    "HEXA": "0321 0154 1265 2376 0473 4567",
}
_SHAPES_OF_SIDES = {2: "BAR", 3: "TRI", 4: "QUAD"}


def shape_of(element: str) -> str:
    """Return an element's shape, such as `TRI` for `TRI_6`."""
    return element.partition("_")[0]


def element_name(shape: str, size: int) -> str:
    """Return the CGNS name of the element of this shape with `size` nodes."""
    return shape if shape == "NODE" else f"{shape}_{size}"


def dimension_of(element: str) -> int:
    """Return an element's dimension, from 0 for a point to 3 for a solid."""
    return _DIMENSIONS.get(shape_of(element), 3)


def nodes_of(
    shape: str, order: dict[str, str] = BEYOND_CORNERS, corners: str = "01234567"
) -> list[frozenset[str]]:
    """Return the nodes of a shape's fullest element, each as a set of `corners`."""
    spelt = [*map(str, range(CORNERS[shape])), *order[shape].split()]
    return [frozenset(corners[int(corner)] for corner in node) for node in spelt]


def to_cgns(shape: str, size: int, order: dict[str, str]) -> list[int]:
    """Return the columns that put elements whose nodes are in `order` into CGNS's order."""
    given = nodes_of(shape, order)
    return [given.index(node) for node in nodes_of(shape)[:size]]


@cache
def mirrored(shape: str, size: int) -> list[int]:
    """Return the columns that turn an element inside out."""
    own = nodes_of(shape)
    return [own.index(node) for node in nodes_of(shape, corners=_MIRRORED_CORNERS[shape])[:size]]


@cache
def sides_of(shape: str, size: int) -> list[tuple[str, list[int]]]:
    """Return the element type and the columns of each side of an element with `size` nodes."""
    own, sides = nodes_of(shape)[:size], []
    for corners in SIDES[shape].split():
        side = _SHAPES_OF_SIDES[len(corners)]
        columns = [own.index(node) for node in nodes_of(side, corners=corners) if node in own]
        sides.append((element_name(side, len(columns)), columns))
    return sides
