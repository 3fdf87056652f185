"""Tells which points a closed surface holds, by how often rays from them cross it.

Unlike a winding number, that needs no faces that point one way. Two triangles work out a shared
edge alike, so no ray slips between them or crosses both.
"""

from collections.abc import Iterator
from math import isqrt

import numpy as np

from simshard.model.tree import Array
from simshard.transforms.locating import grid_pairs

# How far each line goes along y and z for a step along x. Only cracks need more than the first.
_SLOPES = np.array([[0, 0, 0], [0, 1.37, 0.71], [0, -0.59, 1.61]])
_POINTS_AT_ONCE, _PAIRS_AT_ONCE = 1 << 20, 1 << 15


def are_inside(points: Array, triangles: Array, parts: Array, have_cracks: bool) -> Array:
    """Return which points lie in any part. `triangles` has coordinates, by triangle and corner.

    A line through a point is two rays. Most of the rays decide, since one may go through a crack.
    """
    is_inside = np.zeros(len(points), bool)
    low, high = triangles.min(axis=(0, 1)), triangles.max(axis=(0, 1))
    near = np.flatnonzero(((points > low) & (points < high)).all(axis=1))
    lines = _SLOPES if have_cracks else _SLOPES[:1]
    for start in range(0, len(near), _POINTS_AT_ONCE):
        rows, votes = near[start : start + _POINTS_AT_ONCE], []
        for slopes in lines:
            sheared = (own - own[..., :1] * slopes for own in (points[rows] - low, triangles - low))
            rays = [
                (parts[crossed] * len(rows) + point) * 2 + is_ahead
                for point, crossed, is_ahead in _crossings(*sheared)
            ]
            keys, counts = np.unique(np.concatenate([near[:0], *rays]), return_counts=True)
            votes.append(keys[counts % 2 == 1] // 2)
        keys, counts = np.unique(np.concatenate(votes), return_counts=True)
        is_inside[rows[keys[counts > len(lines)] % len(rows)]] = True
    return is_inside


def _crossings(points: Array, triangles: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Yield points, the triangles that their lines along x cross, and whether that is ahead."""
    by_height = np.argsort(triangles[..., 2], axis=1)[..., None]
    corners = np.ascontiguousarray(np.take_along_axis(triangles, by_height, 1).transpose(1, 2, 0))
    for point, triangle in _candidates(points, corners):
        (x, y, z), own = points[point].T, corners.take(triangle, axis=2)
        (x0, y0), (x1, y1) = _cut(own, z)
        hits = np.flatnonzero(((y < y0) != (y < y1)) & (own[0, 2] <= z) & (z < own[2, 2]))
        crossed_at = x0[hits] + (x1 - x0)[hits] * ((y - y0)[hits] / (y1 - y0)[hits])
        yield point[hits], triangle[hits], x[hits] < crossed_at


def _cut(corners: Array, z: Array) -> Iterator[Array]:
    """Yield x and y of the two points where each triangle has this z. Its corners go upwards."""
    low, middle, high = corners
    is_below = z < middle[2]
    for start, end in (
        (low, high),
        (np.where(is_below, low, middle), np.where(is_below, middle, high)),
    ):
        rise = end[2] - start[2]
        yield start[:2] + (end[:2] - start[:2]) * ((z - start[2]) / np.where(rise, rise, 1))


def _candidates(points: Array, corners: Array) -> Iterator[tuple[Array, Array]]:
    """Yield pairs of a point and a triangle that may overlap as seen along x.

    The points are sorted into layers of equal number, and by y in each. So the pairs stay few if
    the points crowd at a wall, or the triangles are long and thin.
    """
    count, (_, y, z) = len(points), points.T
    by_y, heights = np.argsort(y), np.sort(z)
    floors = np.unique(heights[:: isqrt(count) * 2])
    ceilings, y = np.append(floors[1:], heights[-1]), y[by_y]
    keys = np.sort((np.searchsorted(floors, z[by_y], "right") - 1) * count + np.arange(count))
    order, margin = by_y[keys % count], 1e-12 * abs(corners[:, 1]).max()
    firsts = np.searchsorted(ceilings, corners[0, 2])
    sizes = (np.searchsorted(floors, corners[2, 2]) - firsts).clip(0)
    for triangle, (layer,) in grid_pairs(firsts[:, None], sizes[:, None], _PAIRS_AT_ONCE):
        own = corners.take(triangle, axis=2)
        low, high = np.maximum(floors[layer], own[0, 2]), np.minimum(ceilings[layer], own[2, 2])
        ends = [end[1] for at in (low, own[1, 2].clip(low, high), high) for end in _cut(own, at)]
        starts, stops = (
            np.searchsorted(keys, layer * count + np.searchsorted(y, limit))
            for limit in (np.min(ends, axis=0) - margin, np.max(ends, axis=0) + margin)
        )
        for pair, (row,) in grid_pairs(starts[:, None], (stops - starts)[:, None], _PAIRS_AT_ONCE):
            yield order[row], triangle[pair]
