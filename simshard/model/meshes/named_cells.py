"""Turns the named arrays of cells and boundaries into a mesh's cells and regions."""

from collections.abc import Mapping
from itertools import permutations

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.cells import CellBlock, Cells
from simshard.model.meshes.elements import (
    CORNERS,
    SIZES,
    VTK_ORDER,
    dimension_of,
    element_name,
    to_cgns,
)
from simshard.model.meshes.mesh import Region
from simshard.model.meshes.shapes import right_handed
from simshard.model.tree import Array

# In the order in which a field lists its cells.
CELL_SHAPES = {
    "tetrahedra": "TETRA",
    "hexahedra": "HEXA",
    "prisms": "PENTA",
    "pyramids": "PYRA",
    "triangles": "TRI",
    "quads": "QUAD",
    "lines": "BAR",
}
_CELLS_CHECKED = 64


def check_cells(name: str, cells: Array) -> None:
    """Raise `SampleError` unless an array, by its type and shape, can be the cells of its name."""
    widths = SIZES[CELL_SHAPES[name]]
    if cells.dtype.kind not in "iu" or cells.ndim != 2 or cells.shape[1] not in widths:
        raise SampleError(
            f'"{name}" is {cells.dtype} of shape {cells.shape}; expected integers of shape '
            f"(cells, {' or '.join(map(str, widths))}), counting points from 0"
        )


def highest_cells(tables: Mapping[str, Array]) -> dict[str, int]:
    """Return how many cells there are of each kind of the highest dimension."""
    dimensions = {name: dimension_of(CELL_SHAPES[name]) for name in tables if len(tables[name])}
    highest = max(dimensions.values(), default=None)
    return {name: len(tables[name]) for name, own in dimensions.items() if own == highest}


def cells_and_boundaries(
    tables: Mapping[str, Array], boundaries: Mapping[str, Array], points: Array
) -> tuple[Cells, list[Region]]:
    """Return the cells, whose nodes are given in VTK's order, and a region for each boundary."""
    blocks: list[CellBlock] = []
    regions = []

    def add(name: str, shape: str, table: Array) -> Array:
        ids = sum(len(block.ids) for block in blocks) + np.arange(len(table))
        blocks.append(_block(name, shape, ids, table, points))
        return ids

    for name, table in tables.items():
        add(name, CELL_SHAPES[name], table)
    dimension = max((dimension_of(CELL_SHAPES[name]) for name in highest_cells(tables)), default=0)
    faces = {
        size: shape
        for shape in SIZES
        if dimension_of(shape) == dimension - 1 > 0
        for size in SIZES[shape]
    }
    for name, members in boundaries.items():
        if members.dtype == bool and members.shape == (len(points),):
            members = np.flatnonzero(members)
        is_listed = members.ndim == 1 or (members.ndim == 2 and members.shape[1] in faces)
        if not members.size:
            raise SampleError(f'the boundary "{name}" is empty; leave it out')
        if members.dtype.kind not in "iu" or not is_listed:
            raise SampleError(
                f'the boundary "{name}" is {members.dtype} of shape {members.shape}; expected '
                f"the indices of points, a mask of shape ({len(points)},), or a row for each face"
            )
        if members.shape == (len(points),) and members.max() <= 1 < len(points) - 1:
            raise SampleError(f'the boundary "{name}" holds zeros and ones; make it a bool mask')
        _check_indices(name, members, len(points))
        if of_faces := members.ndim == 2:
            members = add(name, faces[members.shape[1]], members)
        regions.append(Region(name, members.astype(np.int64), not of_faces, "BCGeneral"))
    return Cells(blocks, owns_blocks=True), regions


def _block(name: str, shape: str, ids: Array, table: Array, points: Array) -> CellBlock:
    nodes = np.array(table, np.int32 if np.can_cast(table.dtype, np.int32) else np.int64)
    size = nodes.shape[1]
    if size > CORNERS[shape] and len(nodes):
        _check_indices(name, nodes, len(points))
        _check_edge_nodes(name, shape, nodes, points)
        nodes = np.ascontiguousarray(nodes[:, to_cgns(shape, size, VTK_ORDER)])
    block = CellBlock(element_name(shape, size), ids, nodes)
    # Programs, and releases of VTK, disagree about which way a prism's first triangle turns.
    return right_handed(block, points) if shape == "PENTA" else block


def _check_indices(name: str, indices: Array, num_points: int) -> None:
    if not 0 <= indices.min() <= indices.max() < num_points:
        raise SampleError(
            f'"{name}" names points {indices.min():,} to {indices.max():,}, '
            f"but they go from 0 to {num_points - 1:,}"
        )


def _check_edge_nodes(name: str, shape: str, nodes: Array, points: Array) -> None:
    """Raise `SampleError` if in most cells a node lies in the middle of another node's edge."""
    cells = points[nodes[:: len(nodes) // _CELLS_CHECKED + 1]].astype(float)
    spelt = enumerate(VTK_ORDER[shape].split(), CORNERS[shape])
    ends = {column: cells[:, list(map(int, edge))] for column, edge in spelt if len(edge) == 2}
    middles = {column: pair.mean(axis=1) for column, pair in ends.items()}
    for own, other in permutations(ends, 2):
        length = np.linalg.norm(ends[own][:, 0] - ends[own][:, 1], axis=1)
        away, near = (np.linalg.norm(cells[:, own] - middles[i], axis=1) for i in (own, other))
        if np.mean((away > 0.3 * length) & (near < 0.05 * away)) > 0.5:
            raise SampleError(
                f'in "{name}", node {own} lies where VTK has node {other}, counting from 0. '
                "Put the columns in VTK's order"
            )
