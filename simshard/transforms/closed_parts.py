"""Finds the parts of a surface that are closed, despite the faults that real STL files have.

A surface is triangles, or in 2-D lines. Its rim is the sides that an odd number of those share.
No rule here depends on which way a face points.
"""

from typing import NamedTuple

import numpy as np

from simshard.model.tree import Array

# Of a part's size: the widest crack, and the longest side of a missing triangle.
_CRACK = 0.01
# Of an edge's length: how near another edge lies across a crack, and a corner that is the same.
_ACROSS, _SAME_CORNER = 0.25, 0.1
_EDGES = [0, 1, 1, 2, 0, 2]


class ClosedParts(NamedTuple):
    """The faces of a surface's closed parts."""

    faces: Array  # the points of each
    parts: Array  # for each, a number that the faces of one part share
    have_cracks: bool


def closed_parts(points: Array, faces: Array) -> ClosedParts:
    """Return the connected parts that have no opening. Equal points must be one already."""
    faces, rim = _without_repeats(faces, len(points))
    if rim.size:
        faces, rim = _without_repeats(_welded(points, faces, rim)[faces], len(points))
    parts, openings = _groups(faces, len(points)), rim
    if rim.size and faces.shape[1] == 3:
        parts, openings = _across_cracks(points, faces, parts, rim)
    is_closed = ~np.isin(parts, parts[openings])
    faces = faces[is_closed[faces[:, 0]]]
    return ClosedParts(faces, parts[faces[:, 0]], bool(is_closed[rim].any()))


def _without_repeats(faces: Array, count: int) -> tuple[Array, Array]:
    """Return each face that has not collapsed once, and their rim.

    A wall that two bodies both have is left out instead, since once would be an inner wall.
    """
    faces = np.sort(faces, axis=1)
    faces = faces[np.diff(faces).all(axis=1)]
    faces = faces[np.lexsort(faces.T)]
    firsts = np.flatnonzero(np.diff(faces, axis=0, prepend=-1).any(axis=1))
    faces, twice = faces[firsts], np.flatnonzero(np.diff(firsts, append=len(faces)) % 2 == 0)
    rim = _rim(faces, count)
    if twice.size and rim.size:
        groups, own = _groups(faces[twice], count), _rim(faces[twice], count)
        gains = np.where(np.isin(_keys(own, count), _keys(rim, count)), 1, -1)
        is_wall = np.bincount(groups[own[:, 0]], gains, count) > 0
        faces = np.delete(faces, twice[is_wall[groups[faces[twice, 0]]]], axis=0)
        rim = _rim(faces, count)
    return faces, rim


def _keys(sides: Array, count: int) -> Array:
    return np.asarray(sides[:, 0].astype(np.int64) * count + sides[:, -1])


def _rim(faces: Array, count: int) -> Array:
    """Return the rim of faces whose points are in order. The end of a line has its point twice."""
    columns = _EDGES if faces.shape[1] == 3 else [0, 0, 1, 1]
    keys, counts = np.unique(_keys(faces[:, columns].reshape(-1, 2), count), return_counts=True)
    return np.column_stack(np.divmod(keys[counts % 2 == 1], count))


def _groups(rows: Array, count: int) -> Array:
    """Return, for each number below `count`, the least one that a chain of rows joins it to."""
    labels = np.arange(count)
    while not ((own := labels[rows]) == (least := own.min(axis=1, keepdims=True))).all():
        np.minimum.at(labels, own.ravel(), np.repeat(least, rows.shape[1]))
        while not np.array_equal(labels, shorter := labels[labels]):
            labels = shorter
    return labels


def _welded(points: Array, faces: Array, rim: Array) -> Array:
    """Return the point that stands for each. Those of the rim that nearly coincide become one."""
    from scipy.spatial import KDTree

    lengths = np.linalg.norm(points[faces] - points[np.roll(faces, 1, axis=1)], axis=2)
    reach = np.full(len(points), _CRACK * np.linalg.norm(np.ptp(points, axis=0)))
    np.minimum.at(reach, faces.ravel(), np.repeat(_SAME_CORNER * lengths.min(1), faces.shape[1]))
    ends = np.unique(rim)
    gaps, others = KDTree(points[ends]).query(points[ends], min(8, len(ends)))
    is_same = gaps <= np.minimum(reach[ends, None], reach[ends[others]])
    return _groups(ends[np.column_stack([is_same.nonzero()[0], others[is_same]])], len(points))


def _across_cracks(points: Array, faces: Array, parts: Array, rim: Array) -> tuple[Array, Array]:
    """Join the parts that only cracks divide. Return them, and the edges of real openings.

    An edge of a crack has another edge close beside it. Up to three short edges in a row need
    none: they are the end of a crack, or a missing triangle.
    """
    count, lengths = len(points), np.linalg.norm(np.diff(points[rim], axis=1)[:, 0], axis=1)
    gaps, others = _nearest_edges(points[rim], lengths, _heights(points, faces, rim))
    whole = np.linalg.norm(np.ptp(points, axis=0))
    is_crack = gaps < np.minimum(_ACROSS * lengths, _CRACK * whole)
    links = np.column_stack([rim[is_crack, 0], rim[others[is_crack], 0]])
    parts = _groups(parts[links], count)[parts]
    low, high = points.copy(), points.copy()
    np.minimum.at(low, parts, points)
    np.maximum.at(high, parts, points)
    widest = _CRACK * np.linalg.norm((high - low)[parts[rim[:, 0]]], axis=1)
    is_bare = ~is_crack | (gaps > widest)
    runs = _groups(rim[is_bare], count)[rim[is_bare, 0]]
    is_opening = (np.bincount(runs)[runs] > 3) | (lengths > widest)[is_bare]
    return parts, rim[is_bare][is_opening]


def _heights(points: Array, triangles: Array, rim: Array) -> Array:
    """Return the vector from each edge of the rim straight to the third corner of its triangle."""
    keys = _keys(triangles[:, _EDGES].reshape(-1, 2), len(points))
    order = np.argsort(keys)
    rows = order[np.searchsorted(keys[order], _keys(rim, len(points)))]
    third = triangles[rows // 3].sum(axis=1) - rim.sum(axis=1)
    along, across = points[rim[:, 1]] - points[rim[:, 0]], points[third] - points[rim[:, 0]]
    return np.asarray(
        across - along * (np.vecdot(along, across) / np.vecdot(along, along))[:, None]
    )


def _nearest_edges(edges: Array, lengths: Array, heights: Array) -> tuple[Array, Array]:
    """Return how far each edge's middle is from the nearest other edge, and which that is.

    One that lies beyond the edge's own triangle does not count: a narrow ribbon is no crack.
    """
    from scipy.spatial import KDTree

    middles = edges.mean(axis=1)
    # Of two edges that are close enough to matter, the longer one finds the other.
    found = KDTree(middles).query_ball_point(middles, (0.5 + _ACROSS) * lengths)
    one, other = np.repeat(np.arange(len(edges)), list(map(len, found))), np.concatenate(found)
    one, other = np.concatenate([one, other]), np.concatenate([other, one])
    along, offsets = edges[other, 1] - edges[other, 0], edges[other, 0] - middles[one]
    offsets += along * (-np.vecdot(along, offsets) / lengths[other] ** 2).clip(0, 1)[:, None]
    gaps, height = np.linalg.norm(offsets, axis=1), np.linalg.norm(heights, axis=1)[one]
    is_beyond = np.vecdot(offsets, heights[one]) > 0.9 * height * np.maximum(gaps, height)
    gaps[is_beyond | (one == other)] = np.inf
    order = np.lexsort([gaps, one])
    best = order[np.diff(one[order], prepend=-1) != 0]
    return gaps[best], other[best]
