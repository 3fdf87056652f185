"""Reads only some of a large zone: a coarser grid, or a cloud with a point for some cells."""

import math
from typing import NamedTuple

import numpy as np

from simshard.drawing.canvas import drawable
from simshard.drawing.fields import ScenePiece
from simshard.drawing.shapes import Shape
from simshard.drawing.statistics import spread
from simshard.model.meshes.zone_view import CELLS, POINTS, ZoneView
from simshard.model.tree import Array, children, data_array


class Reduced(NamedTuple):
    """A zone that fits in memory, with the rows of its points and cells in the stored one."""

    zone: ZoneView
    points: Array | None = None
    cells: Array | None = None

    def as_stored(self, shape: Shape) -> Shape:
        """Return a shape of this zone, with the stored zone's rows in it."""
        if self.points is None or self.cells is None:
            return shape
        return shape._replace(ends=self.points[shape.ends], cells=self.cells[shape.cells])


def some_of(count: int, limit: int) -> Array:
    """Return up to `limit` indices below `count`. Even steps would form stripes on a grid."""
    if count <= limit:
        return np.arange(count)
    if count < 4 * limit:
        return np.sort(np.random.default_rng(0).choice(count, limit, replace=False))
    return np.unique(np.random.default_rng(0).integers(count, size=limit))


def points_at(zone: ZoneView, rows: Array) -> Array:
    """Read some of a zone's points, as (points, 3)."""
    points = np.zeros((len(rows), 3))
    for axis, array in enumerate(zone.axes.values()):
        points[:, axis] = drawable(array.at(rows))
    return points


def coarser_grid(zone: ZoneView, limit: int) -> Reduced:
    """Return a structured zone with about `limit` of its points. A cell stands for a block."""
    shape = zone.shapes[POINTS]
    step = 1
    while math.prod(min(size, -(-size // step) + 1) for size in shape) > max(
        limit, 3 ** len(shape)
    ):
        step += 1 + step // 8
    axes = [spread(size, -(-size // step) + 1) for size in shape]
    middles = [(axis[:-1] + axis[1:]) // 2 if len(axis) > 1 else axis for axis in axes]
    points = np.ravel_multi_index(np.ix_(*axes), shape, order="F")
    cells = np.ravel_multi_index(np.ix_(*middles), zone.shapes[CELLS], order="F")
    coordinates = [
        data_array(f"Coordinate{axis}", drawable(array.at(points)))
        for axis, array in zone.axes.items()
    ]
    below = [*children(zone.node, "ZoneType_t"), ["", None, coordinates, "GridCoordinates_t"]]
    sizes = np.array([[len(axis), len(axis) - 1, 0] for axis in axes])
    coarse = ZoneView(zone.base, [zone.name, sizes, below, "Zone_t"])
    return Reduced(coarse, np.ravel(points, "F"), np.ravel(cells, "F"))


def cloud_of(pieces: list[ScenePiece], limit: int) -> list[Shape]:
    """Return, for each piece of one zone, some points, or a corner of some cells or faces."""
    zone = pieces[0].zone
    counts = [len(piece.patch.members) if piece.patch else zone.num_cells for piece in pieces]
    shares = [max(limit * count // sum(counts), 1) if count else limit for count in counts]
    chosen = list(map(_choose, pieces, shares))
    # All at once, since each read goes through a whole array.
    rows = np.concatenate([own.points for own in chosen])
    ids = np.concatenate([own.elements for own in chosen])
    rows[ids >= 0] = zone.first_corners(ids[ids >= 0])
    starts = np.cumsum([len(own.points) for own in chosen])[:-1]
    places = zip(np.split(points_at(zone, rows), starts), np.split(rows, starts), strict=True)
    return [
        Shape.cloud(*place)._replace(cells=own.cells, members=own.members)
        for own, place in zip(chosen, places, strict=True)
    ]


class _Chosen(NamedTuple):
    """Some points of a piece, or some elements. Each array has -1 where it does not apply."""

    points: Array
    elements: Array
    cells: Array
    members: Array


def _choose(piece: ScenePiece, limit: int) -> _Chosen:
    zone, patch, _ = piece
    has_cells = zone.dimension > 0 and not zone.is_structured
    rows = some_of(patch.size if patch else zone.num_cells if has_cells else zone.num_points, limit)
    none = np.full(len(rows), -1)
    if patch:
        members = (patch.members if patch.faces is None else patch.faces[:, 0])[rows]
        if patch.of_points or zone.is_structured:
            return _Chosen(members, none, none, rows)
        return _Chosen(none, members, none, rows)
    if has_cells:
        return _Chosen(none, zone.ids_of_cells(rows), rows, none)
    return _Chosen(rows, none, none, none)
