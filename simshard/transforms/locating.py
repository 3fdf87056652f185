"""Finds the linear cell that holds each point of a regular grid, and the weights to use there.

Each cell is cut into simplices, which join an edge to the middle of its face and of the cell. Two
cells cut a warped face alike, so they leave no gap. VTK's search misplaces points in such cells.
"""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from simshard.model.meshes.cells import POLYHEDRA, CellBlock
from simshard.model.meshes.elements import CORNERS, shape_of, sides_of
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.zone_view import ZoneView, in_chunks
from simshard.model.tree import Array, Node

# Of a simplex's size: how far outside it a point on the boundary may lie.
TOLERANCE = 1e-3
_PAIRS_AT_ONCE = 1 << 18


class Located(NamedTuple):
    """Where some of a grid's points lie in one zone."""

    rows: Array  # those points, counted with the first axis fastest
    cells: Array  # for each, the cell that holds it
    # For each, its simplex: the two points of an edge, then in 2-D a face, and in 3-D a solid too.
    simplices: Array
    weights: Array  # of those corners
    faces: Ragged  # the points of the faces that the simplices name
    solids: Ragged  # the faces of the solids that they name

    def interpolated(self, field: Node) -> Array:
        """Return a point field at the grid's points. A linear field comes out exactly."""
        corners = _corners(field[1], self.simplices, self.faces, self.solids)
        return np.asarray(
            sum((values.T * w).T for values, w in zip(corners, self.weights.T, strict=True))
        )

    def nearest(self, values: Array) -> Array:
        """Return a point field's value at a corner of the cell that is near each grid point."""
        ends = self.weights[:, :2].argmax(axis=1)
        return np.asarray(values[self.simplices[np.arange(len(ends)), ends]])


def _corners(values: Array, simplices: Array, faces: Ragged, solids: Ragged) -> list[Array]:
    """Return the values at each corner of the simplices. In a middle, that is a mean."""
    wide = np.promote_types(values.dtype, np.float64)
    of_faces = (faces.sums(values[faces.values].astype(wide)).T / faces.sizes).T
    of_solids = (solids.sums(of_faces).T / solids.sizes).T
    sources = (values, values, of_faces, of_solids)
    return [source[column] for source, column in zip(sources, simplices.T, strict=False)]


def locate(zone: ZoneView, blocks: list[CellBlock], lines: dict[int, Array]) -> Located | None:
    """Locate a grid, which has the coordinates `lines` along as many axes as the cells have."""
    points = np.ascontiguousarray(zone.points[:, list(lines)], np.float64)
    found, depths = [], []
    for chunk in in_chunks(blocks):
        corners = zone.points_of_cells(chunk)
        own = points[corners.values]
        low, high = (edge.reduceat(own, corners.offsets[:-1]) for edge in (np.minimum, np.maximum))
        _, counts = grid_ranges(low, high, lines)
        if (rows := np.flatnonzero(counts.all(axis=1))).size:
            located, depth = _in_chunk(zone, chunk.take(rows), points, lines)
            found.append(located)
            depths.append(depth)
    return _joined(found, np.concatenate(depths)) if sum(map(len, depths)) else None


def grid_ranges(low: Array, high: Array, lines: dict[int, Array]) -> tuple[Array, Array]:
    """Return, by box and axis, the first grid line that crosses the box, and how many do."""
    margin = TOLERANCE * (high - low)
    lows, highs, axes = (low - margin).T, (high + margin).T, list(enumerate(lines.values()))
    firsts = np.column_stack([np.searchsorted(line, lows[n], "left") for n, line in axes])
    ends = np.column_stack([np.searchsorted(line, highs[n], "right") for n, line in axes])
    return firsts, ends - firsts


def _faces_of(zone: ZoneView, chunk: CellBlock) -> tuple[Ragged, Array]:
    """Return the cells' faces, and how many each has. A flat cell is its own face."""
    if chunk.element == POLYHEDRA:
        return zone.faces_of_polyhedra(chunk.rows), chunk.rows.sizes
    if zone.dimension < 3:
        return chunk.corners, np.ones(len(chunk.ids), np.int64)
    shape = shape_of(chunk.element)
    sides = [columns for _, columns in sides_of(shape, CORNERS[shape])]
    sizes = np.tile(list(map(len, sides)), len(chunk.ids))
    faces = Ragged.of(chunk.values[:, np.concatenate(sides)].ravel(), sizes)
    return faces, np.full(len(chunk.ids), len(sides))


def _in_chunk(
    zone: ZoneView, chunk: CellBlock, points: Array, lines: dict[int, Array]
) -> tuple[Located, Array]:
    """Return every grid point in a simplex of these cells, and its least weight there."""
    faces, counts = _faces_of(zone, chunk)
    solids = Ragged.of(np.arange(counts.sum()), counts)
    face_numbers = np.repeat(solids.values, faces.sizes)
    owners = np.repeat(np.arange(len(counts)), counts)[face_numbers]
    simplices = np.column_stack([faces.values, faces.following, face_numbers, owners])
    simplices = simplices[:, : len(lines) + 1]
    corners = _corners(points, simplices, faces, solids)
    firsts, sizes = grid_ranges(reduce(np.minimum, corners), reduce(np.maximum, corners), lines)

    usable = np.flatnonzero(reduce(np.minimum, sizes.T))
    edges = np.stack([(corner - corners[0])[usable] for corner in corners[1:]], axis=1)
    is_whole = np.linalg.det(edges) != 0
    usable, inverses = usable[is_whole], np.linalg.inv(edges[is_whole])
    shape = [len(line) for line in lines.values()]
    hits = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty((0, len(lines) + 1)))]
    for which, indices in grid_pairs(firsts[usable], sizes[usable], _PAIRS_AT_ONCE):
        at = np.column_stack([line[n] for line, n in zip(lines.values(), indices, strict=True)])
        weights = np.einsum("ni,nij->nj", at - corners[0][usable[which]], inverses[which])
        weights = np.column_stack([1 - sum(weights.T), weights])
        is_in = reduce(np.minimum, weights.T) >= -TOLERANCE
        rows = np.ravel_multi_index([index[is_in] for index in indices], shape, order="F")
        hits.append((rows, usable[which[is_in]], weights[is_in]))
    rows, numbers, weights = map(np.concatenate, zip(*hits, strict=True))
    located = Located(rows, chunk.ids[owners[numbers]], simplices[numbers], weights, faces, solids)
    return located, weights.min(axis=1)


def grid_pairs(firsts: Array, sizes: Array, at_once: int) -> Iterator[tuple[Array, list[Array]]]:
    """Yield, some at a time, each box's number with the indices of each grid point in that box."""
    counts = sizes.prod(axis=1)
    ends = np.cumsum(counts)
    for start in range(0, counts.sum(), at_once):
        numbers = np.arange(start, min(start + at_once, ends[-1]))
        which = np.searchsorted(ends, numbers, "right")
        rest, indices = numbers - (ends - counts)[which], []
        for first, size in zip(firsts[which].T, sizes[which].T, strict=True):
            rest, index = np.divmod(rest, size)
            indices.append(first + index)
        yield which, indices


def deepest(rows: Array, depths: Array) -> Array:
    """Return, for each grid point among `rows`, the entry in which it lies deepest."""
    order = np.lexsort([-depths, rows])
    return np.asarray(order[np.diff(rows[order], prepend=-1) != 0])


def _joined(found: list[Located], depths: Array) -> Located:
    """Join the chunks, and keep for each grid point the simplex that it lies deepest in."""
    simplices, before = [], np.zeros(4, np.int64)
    for located in found:
        simplices.append(located.simplices + before[: located.simplices.shape[1]])
        before[2:] += len(located.faces.sizes), len(located.solids.sizes)
    rows = np.concatenate([located.rows for located in found])
    best = deepest(rows, depths)
    # A point that is just outside gets the value at the boundary, and none is extrapolated.
    weights = np.concatenate([located.weights for located in found])[best].clip(0)
    return Located(
        rows[best],
        np.concatenate([located.cells for located in found])[best],
        np.concatenate(simplices)[best],
        weights / weights.sum(axis=1, keepdims=True),
        Ragged.joined([located.faces for located in found]),
        Ragged.joined([located.solids for located in found]),
    )
