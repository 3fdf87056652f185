"""Turns cells and faces into triangles, segments and points that know where their values are."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from simshard.drawing.canvas import drawable
from simshard.drawing.fields import Scene
from simshard.model.meshes.cells import CellBlock
from simshard.model.meshes.elements import dimension_of
from simshard.model.meshes.faces import flat_axes, sides_of_cells
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.zone_view import CELLS, LISTED, POINTS, ZoneView, in_chunks
from simshard.model.tree import Array

_STRIP_WIDTH = 0.008  # of a beam, as a share of its body's diagonal


class Shape(NamedTuple):
    """Triangles, segments or single points, which are all called facets."""

    points: Array  # (points, 3)
    # Each point lies between two of its zone's, at this share of the way from one to the other.
    ends: Array
    shares: Array
    corners: Array  # (facets, 1 to 3)
    # For each facet: its cell, its row in its patch, and the number of its piece. -1 for none.
    cells: Array
    members: Array
    pieces: Array

    @classmethod
    def of(cls, points: Array, corners: Array, cells: Array) -> "Shape":
        """Return facets between a zone's own points."""
        used, inverse = np.unique(corners, return_inverse=True)
        ends, none = np.column_stack([used, used]), np.full(len(corners), -1)
        corners = inverse.reshape(corners.shape)
        return cls(
            points[used].astype(float), ends, np.zeros(len(used)), corners, cells, none, none
        )

    @classmethod
    def cloud(cls, points: Array, rows: Array) -> "Shape":
        """Return single points, which are in these rows of their zone."""
        corners, none = np.arange(len(rows))[:, None], np.full(len(rows), -1)
        ends = np.column_stack([rows, rows])
        return cls(points, ends, np.zeros(len(rows)), corners, none, none, none)

    @classmethod
    def joined(cls, shapes: Sequence["Shape"]) -> "Shape":
        """Return the finite facets of all shapes. Of several kinds, those with most corners."""
        size = max(shape.corners.shape[1] for shape in shapes)
        shapes = [shape for shape in shapes if shape.corners.shape[1] == size]
        starts = np.cumsum([0, *(len(shape.points) for shape in shapes)])
        moved = [
            shape._replace(corners=shape.corners + at)
            for shape, at in zip(shapes, starts, strict=False)
        ]
        whole = cls(*map(np.concatenate, zip(*moved, strict=True)))
        if np.isfinite(whole.points).all():
            return whole
        return whole.take(np.flatnonzero(np.isfinite(whole.points[whole.corners]).all(axis=(1, 2))))

    @property
    def is_cloud(self) -> bool:
        return bool(self.corners.shape[1] == 1)

    @property
    def box(self) -> Array:
        """The lowest and the highest corner of the box around it."""
        return np.array([self.points.min(axis=0), self.points.max(axis=0)])

    def take(self, facets: Array) -> "Shape":
        """Return only these facets, and the points that they use."""
        corners = self.corners[facets]
        used, inverse = np.unique(corners, return_inverse=True)
        by_point = (array[used] for array in (self.points, self.ends, self.shares))
        by_facet = (array[facets] for array in (self.cells, self.members, self.pieces))
        return Shape._make([*by_point, inverse.reshape(corners.shape), *by_facet])

    def of_piece(self, number: int) -> "Shape":
        """Return the same facets, as belonging to this piece of their scene."""
        return self._replace(pieces=np.full(len(self.corners), number))

    def as_strips(self, extents: Array) -> "Shape":
        """Return segments as crossed strips, to be seen among the faces of a body this large."""
        along = np.diff(self.points[self.corners], axis=1)
        along /= np.maximum(np.linalg.norm(along, axis=2, keepdims=True), 1e-300)
        # In a flat body they stay in its plane.
        normals = np.eye(3)[flat_axes(extents) or slice(None)]
        aside = np.cross(along, normals) * _STRIP_WIDTH / 2 * np.linalg.norm(extents)
        facets = np.repeat(np.arange(len(self.corners)), len(normals))
        rows = self.corners[facets][:, [0, 0, 1, 1]]
        points = self.points[rows] + aside.reshape(-1, 1, 3) * np.array([[-1], [1], [-1], [1]])
        corners = np.arange(rows.size).reshape(-1, 4)[:, [0, 1, 2, 1, 2, 3]].reshape(-1, 3)
        by_point = (array[rows.ravel()] for array in (self.ends, self.shares))
        by_facet = (array[facets.repeat(2)] for array in (self.cells, self.members, self.pieces))
        return Shape._make([points.reshape(-1, 3), *by_point, corners, *by_facet])

    def differs_across(self, scene: Scene, field: str) -> bool:
        """Return whether a field has other values on the two sides of this cut."""
        if all(arrays[0].location != POINTS for arrays in scene.arrays_of(field)):
            return False
        sides = (self._replace(shares=np.full_like(self.shares, share)) for share in (0, 1))
        one, other = (np.nan_to_num(side.values(scene, field)) for side in sides)
        return bool(abs(one - other).max() > 0.01 * np.ptp([one, other]))

    def values(self, scene: Scene, field: str) -> Array:
        """Read a field at each corner of each facet: a vector's magnitude, and NaN for none."""
        values = np.full(self.corners.shape, np.nan)
        for number in np.unique(self.pieces):
            if not (arrays := scene.pieces[number].fields.get(field)):
                continue
            location = arrays[0].location
            own = np.flatnonzero(self.pieces == number)
            if location == POINTS:
                rows = self.ends[self.corners[own]]
            else:
                rows = {CELLS: self.cells, LISTED: self.members}[location][own]
                own, rows = own[rows >= 0], rows[rows >= 0, None]
            wanted, inverse = np.unique(rows, return_inverse=True)
            found = [drawable(array.at(wanted)) for array in arrays]
            read = (np.linalg.norm(found, axis=0) if found[1:] else found[0])[inverse]
            read = read.reshape(rows.shape)
            if location == POINTS:
                read = read[..., 0] + self.shares[self.corners[own]] * np.diff(read)[..., 0]
            values[own] = read
        return values


def facets_of(zone: ZoneView, blocks: Iterable[CellBlock]) -> Shape:
    """Return faces as triangles, or edges as segments. A facet's `cells` is its block's id."""
    corners, owners = [], []
    for block in blocks:
        rows = block.corners
        if dimension_of(block.element) == 1:
            corners.append(rows.values.reshape(-1, 2))
            owners.append(block.ids)
        else:
            counts = np.maximum(rows.sizes - 2, 0)
            firsts = np.repeat(rows.offsets[:-1], counts)
            seconds = firsts + 1 + positions_in_rows(counts)
            corners.append(rows.values[np.column_stack([firsts, seconds, seconds + 1])])
            owners.append(np.repeat(block.ids, counts))
    if not corners:
        return Shape.of(zone.points, np.empty((0, 1), int), np.empty(0, int))
    return Shape.of(zone.points, np.concatenate(corners), np.concatenate(owners))


def cut_faces(zone: ZoneView, faces: Iterable[CellBlock], axis: int, position: float) -> Shape:
    """Return the segments in which a plane across `axis` cuts faces, in the order of their ids."""
    heights = zone.points[:, axis]
    edges, owners = [np.empty((0, 2), int)], [np.empty(0, int)]
    for block in faces:
        rows = block.corners
        following = rows.following
        crosses = (heights[rows.values] > position) != (heights[following] > position)
        # Each face is crossed an even number of times, so its crossings pair up.
        edges.append(np.column_stack([rows.values[crosses], following[crosses]]))
        owners.append(np.repeat(block.ids, rows.sizes)[crosses][::2])
    ends, cells = np.concatenate(edges), np.concatenate(owners)
    start, end = zone.points[ends.T].astype(float)
    with np.errstate(invalid="ignore"):
        shares = (position - start[:, axis]) / (end[:, axis] - start[:, axis])
        points = start + shares[:, None] * (end - start)
    points[:, axis] = position
    order, none = np.argsort(cells, kind="stable"), np.full(len(cells), -1)
    corners = np.arange(len(ends)).reshape(-1, 2)
    return Shape(points, ends, shares, corners[order], cells[order], none, none)


def cut_cells(zone: ZoneView, axis: int, position: float) -> Shape:
    """Return the triangles that fill the cut of a plane across `axis` through solid cells."""
    is_above = (zone.points[:, axis] > position).astype(np.int32)
    sides: list[CellBlock] = []
    for chunk in in_chunks(zone.cells):
        points = zone.points_of_cells(chunk)
        above = points.sums(is_above[points.values])
        if (crossed := np.flatnonzero((above > 0) & (above < points.sizes))).size:
            sides += sides_of_cells(zone, chunk.take(crossed))
    outlines = cut_faces(zone, sides, axis, position)
    # A fan from the first point of each cell's outline needs no order among its segments.
    firsts = outlines.corners[np.searchsorted(outlines.cells, outlines.cells), :1]
    fans = outlines._replace(corners=np.hstack([firsts, outlines.corners]))
    first, second, third = fans.points[fans.corners.T]
    longest = np.linalg.norm([second - first, third - first], axis=2).max(axis=0, initial=0)
    # The two segments that touch the first point give no triangle.
    return fans.take(
        np.linalg.norm(np.cross(second - first, third - first), axis=1) > 1e-9 * longest**2
    )


def positions_in_rows(sizes: Array) -> Array:
    """Return 0, 1, 2 and so on for each row of these sizes, end to end."""
    offsets = Ragged.of(sizes, sizes).offsets
    return np.asarray(np.arange(offsets[-1]) - np.repeat(offsets[:-1], sizes))
