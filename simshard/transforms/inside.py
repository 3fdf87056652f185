"""Tells which points some bodies hold, by the faces that rays from them cross.

Two triangles work out a shared edge alike, so no ray slips between them or crosses both.
"""

from collections.abc import Iterator
from itertools import product
from math import isqrt

import numpy as np

from simshard.model.tree import Array
from simshard.transforms.closed_parts import Bodies
from simshard.transforms.locating import grid_pairs

# How far each line goes along y and z for a step along x. Only cracks need more than the first.
_SLOPES = np.array([[0, 0, 0], [0, 1.37, 0.71], [0, -0.59, 1.61]])
_POINTS_AT_ONCE, _PAIRS_AT_ONCE = 1 << 20, 1 << 15


def are_inside(points: Array, bodies: Bodies) -> Array:
    """Return which points lie in any of the bodies, whose faces are triangles.

    The labels that a ray crosses cancel if it starts outside. Those of turned faces are added with
    their sign, since a body may overlap itself. Most of the rays decide, as one may find a crack.
    """
    (triangles, labels, turns, may_leak), votes = bodies, np.zeros(len(points), np.int8)
    low = triangles.min(axis=(0, 1), initial=np.inf)
    high = triangles.max(axis=(0, 1), initial=-np.inf)
    near = np.flatnonzero(((points > low) & (points < high)).all(axis=1))
    lines = _SLOPES if may_leak else _SLOPES[:1]
    for start, slopes in product(range(0, len(near), _POINTS_AT_ONCE), lines):
        rows = near[start : start + _POINTS_AT_ONCE]
        sheared = (own - own[..., :1] * slopes for own in (points[rows] - low, triangles - low))
        sums, parities = np.zeros((2, 2 * len(rows)), np.int64)
        for ray, face, sign in _crossings(*sheared):
            own = labels[face].view(np.int64)
            np.add.at(sums, ray, own * sign * turns[face])
            np.bitwise_xor.at(parities, ray, own * (turns[face] == 0))
        votes[rows] += ((sums | parities) != 0).reshape(-1, 2).sum(axis=1)
    return votes > len(lines)


def _crossings(points: Array, triangles: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Yield rays along x, two for each point, the triangles that they cross, and which way."""
    order = np.argsort(triangles[..., 2], axis=1)
    is_even = (order[:, 1] - order[:, 0]) % 3 == 1
    corners = np.take_along_axis(triangles, order[..., None], 1).transpose(1, 2, 0).copy()
    for point, triangle in _candidates(points, corners):
        (x, y, z), own = points[point].T, corners.take(triangle, axis=2)
        (x0, y0), (x1, y1) = _cut(own, z)
        hits = np.flatnonzero(((y < y0) != (y < y1)) & (own[0, 2] <= z) & (z < own[2, 2]))
        crossed_at = x0[hits] + (x1 - x0)[hits] * ((y - y0)[hits] / (y1 - y0)[hits])
        signs = np.where((y0 < y1)[hits] == is_even[triangle[hits]], 1, -1)
        yield 2 * point[hits] + (x[hits] < crossed_at), triangle[hits], signs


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
