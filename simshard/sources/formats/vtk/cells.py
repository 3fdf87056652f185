"""Converts cells of VTK's types to CGNS's."""

from collections.abc import Callable, Iterator

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.cells import POLYHEDRA, CellBlock, Cells, polygon_blocks
from simshard.model.meshes.elements import CORNERS, SIZES, VTK_ORDER
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.shapes import chain, in_cgns_order, index_dtype, narrowed, right_handed
from simshard.model.tree import Array

# By VTK's cell type. From 68 on they are Lagrange and Bezier cells, of any order.
_SHAPES = {
    code: shape
    for shape, codes in {
        "BAR": (3, 21, 68, 75),
        "TRI": (5, 22, 34, 69, 76),
        "QUAD": (8, 9, 23, 28, 30, 70, 77),
        "TETRA": (10, 24, 71, 78),
        "PYRA": (14, 27, 37),
        "PENTA": (13, 26, 31, 32, 73, 80),
        "HEXA": (11, 12, 25, 29, 33, 72, 79),
    }.items()
    for code in codes
}
_CHAINS = {1: ("NODE", 1), 2: ("NODE", 1), 4: ("BAR_2", 2), 6: ("TRI_3", 3)}
_EMPTY, _POLYGON, _PIXEL, _VOXEL, _CUBIC_LINE, POLYHEDRON = 0, 7, 8, 11, 35, 42
_PRISMS = (15, 16)
_FIRST_LAGRANGE, _FIRST_BEZIER = 68, 75

# Takes the polyhedra's indices, and returns their faces, and each one's faces counted from 0.
Polyhedra = Callable[[Array], tuple[Ragged, Ragged]]


def cells_of(
    types: Array, rows: Ragged, polyhedra: Polyhedra, points: Array, notes: list[str]
) -> Cells:
    """Return the cells that have these types, and these rows of points, which are used up."""
    blocks: list[CellBlock] = []
    faces: list[Ragged] = []
    for code, ids in _groups(types, np.arange(len(types), dtype=index_dtype(len(types)))):
        if code == POLYHEDRON or code in _PRISMS:
            own, cells = polyhedra(ids) if code == POLYHEDRON else _prisms(rows, ids)
            first = 1 + sum(len(earlier.sizes) for earlier in faces)
            blocks.append(CellBlock(POLYHEDRA, ids, Ragged(cells.values + first, cells.offsets)))
            faces.append(own)
        else:
            blocks += (right_handed(block, points) for block in _blocks(code, ids, rows, notes))
    return Cells(
        blocks, Ragged.joined(faces) if faces else None, owns_blocks=True, count=len(types)
    )


def _groups(keys: Array, ids: Array) -> Iterator[tuple[int, Array]]:
    """Yield each distinct key in order, with its ids. One key for all costs no sort or copy."""
    if keys.size and keys.min() == keys.max():
        yield int(keys[0]), ids
    else:
        yield from ((int(key), ids[keys == key]) for key in np.unique(keys))


def _blocks(code: int, ids: Array, rows: Ragged, notes: list[str]) -> Iterator[CellBlock]:
    if code in _CHAINS:
        yield chain(*_CHAINS[code], ids, rows.take(ids))
    elif code == _POLYGON:
        yield from polygon_blocks(ids, rows.take(ids))
    elif code == _CUBIC_LINE:
        yield CellBlock("BAR_4", ids, rows.table(ids, 4))
    elif code == _EMPTY:
        notes.append("Its empty cells, which have no points, are left out with their values.")
    elif code not in _SHAPES:
        raise SampleError(f"it has cells of VTK's type {code}, which CGNS cannot hold")
    else:
        shape, common = _SHAPES[code], rows.common_size
        for size, own in [(common, ids)] if common else _groups(rows.sizes[ids], ids):
            nodes = rows.table(own, size)
            if code in (_PIXEL, _VOXEL):
                nodes = nodes[:, [0, 1, 3, 2, 4, 5, 7, 6][:size]]
            # Beyond order 2, and for control points, only the corners are where CGNS has nodes.
            other = code >= _FIRST_BEZIER or (code >= _FIRST_LAGRANGE and size not in SIZES[shape])
            yield in_cgns_order(shape, own, nodes, VTK_ORDER, notes, CORNERS[shape] if other else 0)


def _prisms(rows: Ragged, ids: Array) -> tuple[Ragged, Ragged]:
    """Return the same as `Polyhedra`, for prisms over a pentagon or a hexagon."""
    n = int(rows.sizes[ids[0]]) // 2
    sides = [corner for i in range(n) for corner in (i, (i + 1) % n, (i + 1) % n + n, i + n)]
    columns = [*range(n - 1, -1, -1), *range(n, 2 * n), *sides]
    sizes = np.tile([n, n, *[4] * n], len(ids))
    faces = Ragged.of(rows.table(ids, 2 * n)[:, columns].ravel(), sizes)
    return faces, Ragged.of(narrowed(np.arange(len(sizes))), np.full(len(ids), n + 2))
