"""Works out the points of boundary elements that a file gives only as sides of their cells."""

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.cells import CellBlock
from simshard.model.meshes.elements import CORNERS, SIDES, SIZES, nodes_of, shape_of
from simshard.model.tree import Array, Node, value_of


def with_points_of_parents(section: Node, block: CellBlock, cells: list[CellBlock]) -> CellBlock:
    """Return a section's block, with the points of each element that has only zeros for them."""
    parents = _first_parents(section)
    if parents is None or not isinstance(block.nodes, np.ndarray) or block.nodes.all():
        return block
    first = np.ravel(value_of(section, "ElementRange"))[0] - 1  # type: ignore[arg-type]
    numbers, sides = parents[block.ids - first].T
    nodes = block.nodes.copy()
    is_blank = ~nodes.any(axis=1)
    for own in (c for c in cells if shape_of(c.element) in SIDES and len(c.ids)):
        rows = np.minimum(np.searchsorted(own.ids, numbers - 1), len(own.ids) - 1)
        is_child = is_blank & (own.ids[rows] == numbers - 1)
        for side in np.unique(sides[is_child]):
            which = is_child & (sides == side)
            nodes[which] = own.values[rows[which]][:, _columns(own, int(side), block, section[0])]
    return block.with_values(nodes)


def _first_parents(section: Node) -> Array | None:
    """Return each element's first parent, and which side of that it is, as two columns."""
    if (old := value_of(section, "ParentData")) is not None:
        return old[:, [0, 2]]
    numbers, sides = (value_of(section, f"ParentElements{end}") for end in ("", "Position"))
    return (
        None if numbers is None or sides is None else np.column_stack([numbers[:, 0], sides[:, 0]])
    )


def _columns(cells: CellBlock, side: int, faces: CellBlock, name: str) -> list[int]:
    """Return where the cells have the nodes of one of their sides, counted from 1."""
    shape, face = shape_of(cells.element), shape_of(faces.element)
    width, face_width = cells.values.shape[1], faces.values.shape[1]
    corners = dict(enumerate(SIDES[shape].split(), 1)).get(side, "")
    if len(corners) == CORNERS[face] and width in SIZES[shape] and face_width in SIZES[face]:
        own, wanted = nodes_of(shape)[:width], nodes_of(face, corners=corners)[:face_width]
        if set(wanted) <= set(own):
            return list(map(own.index, wanted))
    raise SampleError(
        f'section "{name}" gives a {faces.element} as side {side} of a {cells.element}, '
        "which has no such side"
    )
