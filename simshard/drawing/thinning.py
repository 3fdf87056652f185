"""Reads only some of a large zone: a coarser grid, or a cloud with a point for some cells."""

import math
from typing import NamedTuple

import numpy as np

from simshard.drawing.fields import Piece, coordinates_of
from simshard.drawing.shapes import Shape
from simshard.drawing.statistics import spread
from simshard.drawing.stored import Section, first_points, sections_of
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
    for axis, column in enumerate(coordinates_of(zone)):
        points[:, axis] = column.at(rows)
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
    middles = [(each[:-1] + each[1:]) // 2 if len(each) > 1 else each for each in axes]
    points = np.ravel_multi_index(np.ix_(*axes), shape, order="F")
    cells = np.ravel_multi_index(np.ix_(*middles), zone.shapes[CELLS], order="F")
    coordinates = [
        data_array(f"Coordinate{axis}", column.at(points))
        for axis, column in zip("XYZ", coordinates_of(zone), strict=False)
    ]
    below = [*children(zone.node, "ZoneType_t"), ["", None, coordinates, "GridCoordinates_t"]]
    sizes = np.array([[len(each), len(each) - 1, 0] for each in axes])
    coarse = ZoneView(zone.base, [zone.name, sizes, below, "Zone_t"])
    return Reduced(coarse, np.ravel(points, "F"), np.ravel(cells, "F"))


def cloud_of(pieces: list[Piece], limit: int) -> list[Shape]:
    """Return, for each piece of one zone, some points, or a corner of some cells or faces."""
    zone = pieces[0].zone
    sections = [] if zone.is_structured else sections_of(zone)
    counts = [len(each.patch.members) if each.patch else zone.num_cells for each in pieces]
    chosen = [
        _choose(piece, sections, max(limit * count // max(sum(counts), 1), 1) if count else limit)
        for piece, count in zip(pieces, counts, strict=True)
    ]
    # All at once, since each read goes through a whole array.
    rows, elements = (np.concatenate([each[at] for each in chosen]) for at in (0, 1))
    rows[elements > 0] = first_points(sections, elements[elements > 0])
    rows = np.clip(rows, 0, zone.num_points - 1)
    starts = np.cumsum([len(each.points) for each in chosen])[:-1]
    return [
        Shape(
            points,
            np.column_stack([own, own]),
            np.zeros(len(own)),
            np.arange(len(own))[:, None],
            each.cells,
            each.members,
            np.full(len(own), -1),
        )
        for each, own, points in zip(
            chosen, np.split(rows, starts), np.split(points_at(zone, rows), starts), strict=True
        )
    ]


class _Chosen(NamedTuple):
    """Some points of a piece, or some elements. Each array has -1 where it does not apply."""

    points: Array
    elements: Array  # their numbers, from 1
    cells: Array
    members: Array


def _choose(piece: Piece, sections: list[Section], limit: int) -> _Chosen:
    zone, patch = piece.zone, piece.patch
    highest = max((each.dimension for each in sections), default=0)
    if patch:
        members = patch.members if patch.faces is None else patch.faces[:, 0]
        rows = some_of(len(members), limit)
        none = np.full(len(rows), -1)
        if patch.of_points or zone.is_structured:
            return _Chosen(members[rows], none, none, rows)
        return _Chosen(none, members[rows] + 1, none, rows)
    rows = some_of(zone.num_cells if highest else zone.num_points, limit)
    none = np.full(len(rows), -1)
    if not highest:
        return _Chosen(rows, none, none, none)
    own = [each for each in sections if each.dimension == highest]
    starts = np.cumsum([0, *(each.last - each.first + 1 for each in own)])
    which = np.minimum(np.searchsorted(starts, rows, "right"), len(own)) - 1
    numbers = np.array([each.first for each in own])[which] + rows - starts[which]
    return _Chosen(none, numbers, rows, none)
