"""Builds CGNS cells from grids, strips, and elements whose nodes are in another order."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.cells import CellBlock, Cells
from simshard.model.meshes.elements import SIZES, element_name, mirrored, shape_of, to_cgns
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.sizes import check_grid
from simshard.model.tree import Array

# Three directions through an element that are right-handed in CGNS's order, as corners' weights.
_AXES = {
    "TETRA": [[-1, 1, 0, 0], [-1, 0, 1, 0], [-1, 0, 0, 1]],
    "PYRA": [[-1, 1, 1, -1, 0], [-1, -1, 1, 1, 0], [-1, -1, -1, -1, 4]],
    "PENTA": [[-1, 1, 0, -1, 1, 0], [-1, 0, 1, -1, 0, 1], [-1, -1, -1, 1, 1, 1]],
    "HEXA": [[-1, 1, 1, -1] * 2, [-1, -1, 1, 1] * 2, [-1] * 4 + [1] * 4],
}
_CELLS_AT_ONCE = 1 << 12


def index_dtype(largest: int) -> np.dtype[Any]:
    """Return int32 if that holds indices up to `largest`, which halves a mesh, or else int64."""
    return np.dtype(np.int32 if largest < 2**31 - 1 else np.int64)


def narrowed(indices: Array) -> Array:
    """Return indices in the narrowest `index_dtype` that holds them."""
    largest = max(int(indices.max()), -int(indices.min())) if indices.size else 0
    return indices.astype(index_dtype(largest), copy=False)


def in_cgns_order(
    shape: str, ids: Array, nodes: Array, order: dict[str, str], notes: list[str], keep: int
) -> CellBlock:
    """Return a block of elements whose nodes are put from `order` into CGNS's order.

    An element that CGNS lacks keeps its first `keep` nodes, or else as many as CGNS knows.
    """
    given = nodes.shape[1]
    size = keep or max((size for size in SIZES[shape] if size <= given), default=0)
    if not 0 < size <= given:
        raise SampleError(f"it has {shape} cells of {given} points, which is too few")
    element = element_name(shape, size)
    if size < given:
        notes.append(
            f"{shape} cells of {given} points are stored as {element}. Their other points and the "
            "values there are kept, but belong to no cell."
        )
    columns = to_cgns(shape, size, order)
    return CellBlock(element, ids, nodes if columns == list(range(given)) else nodes[:, columns])


def right_handed(block: CellBlock, points: Array) -> CellBlock:
    """Mirror the solids that are inside out.

    Writers disagree about wedges, and some order a tetrahedron's points by their numbers.
    """
    values, shape = block.values, shape_of(block.element)
    if shape not in _AXES or points.shape[1] != 3 or not len(points):
        return block
    inverted = _are_inverted(values, points, np.array(_AXES[shape], np.float64))
    if inverted.any():
        values = values.copy()
        values[inverted] = values[inverted][:, mirrored(shape, values.shape[1])]
    return block.with_values(values)


@np.errstate(all="ignore")
def _are_inverted(nodes: Array, points: Array, weights: Array) -> Array:
    """Return which cells are left-handed. They go in batches that stay in the cache."""
    columns = np.ascontiguousarray(points.T)
    inverted = np.empty(len(nodes), bool)
    for start in range(0, len(nodes), _CELLS_AT_ONCE):
        rows = slice(start, start + _CELLS_AT_ONCE)
        corners = nodes[rows, : weights.shape[1]].T.astype(np.intp, order="C")
        # `zone_of` refuses an index that is out of range.
        x, y, z = (weights @ column.take(corners, mode="clip") for column in columns)
        volume = (y[0] * z[1] - z[0] * y[1]) * x[2] + (z[0] * x[1] - x[0] * z[1]) * y[2]
        inverted[rows] = volume + (x[0] * y[1] - y[0] * x[1]) * z[2] < 0
    return inverted


def chain(element: str, width: int, ids: Array, rows: Ragged) -> CellBlock:
    """Cut each row into overlapping cells: the segments of a line, or the triangles of a strip."""
    counts = np.maximum(rows.sizes - width + 1, 0)
    starts = Ragged.cut(np.arange(rows.values.size), rows.offsets[:-1], counts).values
    nodes = rows.values[starts[:, None] + np.arange(width)]
    if width == 3:
        odd = (starts - np.repeat(rows.offsets[:-1], counts)) % 2 == 1
        nodes[odd] = nodes[odd][:, [1, 0, 2]]
    return CellBlock(element, np.repeat(ids, counts), nodes)


def grid_cells(shape: Sequence[int], points: Array) -> Cells:
    """Return the cells of a grid. `shape` counts the points along each axis, fastest first."""
    check_grid(shape, len(points))
    sizes = [size for size in shape if size > 1]
    first = narrowed(np.arange(len(points))).reshape(sizes[::-1])[(slice(-1),) * len(sizes)]
    corners = [0, 1][: len(sizes) + 1]
    if len(sizes) > 1:
        corners += [sizes[0] + 1, sizes[0]]
    if len(sizes) > 2:
        corners += [corner + sizes[0] * sizes[1] for corner in corners]
    nodes = np.reshape(first, (-1, 1)) + np.array(corners, first.dtype)
    block = CellBlock(
        ["NODE", "BAR_2", "QUAD_4", "HEXA_8"][len(sizes)], np.arange(len(nodes)), nodes
    )
    return Cells([right_handed(block, points)], shape=tuple(shape))


def grid_points(axes: Sequence[Array]) -> Array:
    """Return the points of a grid from each axis's coordinates, with the first axis fastest."""
    grids = np.meshgrid(*axes[::-1], indexing="ij", copy=False)
    return np.stack(grids[::-1], axis=-1).reshape(-1, len(axes))


def image_points(extent: Array, origin: Array, spacing: Array, direction: Array) -> Array:
    """Return the points of an evenly spaced grid. `extent` has each axis's first and last index."""
    steps = zip(extent, spacing, strict=True)
    points = grid_points([np.arange(low, high + 1) * step for (low, high), step in steps])
    return points @ direction.T + origin  # type: ignore[no-any-return]
