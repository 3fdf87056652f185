"""Finds the bodies that a surface encloses, despite the faults that real STL files have.

A surface is triangles, or in 2-D lines. A sheet is the faces that are joined two at a side, or
across a crack. A body is any set of sheets that has an even number of faces at every side, so a fin
is in none and an inner wall is in two. No rule here depends on which way a face points.
"""

from typing import NamedTuple

import numpy as np

from simshard.model.meshes.measures import scrambled
from simshard.model.tree import Array

# The widest crack, of a sheet's size. The largest holes, of the least side of its bounding box.
_CRACK, _HOLES = 0.01, 0.03
# Of an edge's length: how near another edge lies across a crack, the same corner, and its twin.
_ACROSS, _SAME_CORNER, _TWIN = 0.25, 0.1, 1e-3
# Of an open part's area: with wider openings it is plainly no body.
_WIDE = 0.15
_PAIRS_AT_ONCE = 1 << 17


class Bodies(NamedTuple):
    """The faces of some bodies, and the lids of their openings."""

    corners: Array  # by face, corner and axis
    # Each bit is one set of bodies, picked at random, and says whether the face bounds it.
    labels: Array
    turns: Array  # 1 or -1 to make the faces of a sheet that is a body by itself agree, else 0
    may_leak: bool


def bodies_of(points: Array, faces: Array, mend: bool, close: bool) -> list[Bodies]:
    """Return the closed bodies, the parts with narrow openings, and those with wide ones.

    Equal points must be one already. `mend` bridges cracks, and `close` closes small holes.
    """
    faces, sides, counts = _distinct(faces, len(points))
    if (counts == 1).any():
        welded = _welded(points, faces, _ends(faces)[counts[sides] == 1])
        faces, sides, counts = _distinct(welded[faces], len(points))
    (sheets, turns), corners = _sheets(sides, counts), points[faces]
    is_crack, is_rim = np.zeros(len(counts), bool), counts[sides] == 1
    if mend and faces.shape[1] == 3 and is_rim.any():
        sheets, is_crack[sides[is_rim]] = _across_cracks(corners, sheets, is_rim)

    rows, columns = _odd(sides, sheets, (counts != 2) & ~is_crack)
    loose = sides[rows, columns]
    is_free = np.bincount(loose)[loose] == 1
    lids = _lids(points, faces, rows[is_free], columns[is_free], sheets)
    owners = sheets[rows[is_free]]
    # Of a flat outline, the least extent but one is its least side.
    section = np.sort(_extents(corners, sheets, owners))[:, 3 - faces.shape[1] : 2].prod(axis=1)
    is_open = ~(close & (np.bincount(owners, _areas(lids))[owners] < _HOLES * section))
    labels = _labels(len(faces), np.c_[loose, sheets[rows]][~is_free], owners[is_open])
    is_cracked = is_crack[sides].any(axis=1)
    turns[np.isin(sheets, np.r_[sheets[is_cracked], sheets[rows[counts[loose] > 1]]])] = 0
    of_lids = turns[rows] * np.where(columns == faces.shape[1] - 1, 1, -1)
    own, turns = labels[np.r_[sheets, owners]], np.r_[turns, of_lids[is_free]]
    may_leak = bool(labels[sheets[is_cracked]].any())
    found = [Bodies(np.r_[corners, lids][own != 0], own[own != 0], turns[own != 0], may_leak)]

    # What is in no body counts by its connected parts, with a lid on every opening.
    left = np.flatnonzero(labels[sheets] == 0)
    faces, corners, count = faces[left], corners[left], len(points) + len(faces)
    parts = _groups(np.c_[faces, len(points) + sheets[left]], count)[faces[:, 0]]
    rows, columns = _odd(sides[left], parts, ~is_crack)
    lids, owners = _lids(points, faces, rows, columns, parts), parts[rows]
    whole = np.bincount(parts, _areas(corners), count)
    is_wide = np.bincount(owners, _areas(lids), count) > _WIDE * whole
    corners, parts = np.r_[corners, lids], np.r_[parts, owners]
    for mask in (~is_wide[parts], is_wide[parts]):
        found.append(Bodies(corners[mask], scrambled(parts[mask]), 0 * parts[mask], True))
    return found


def _ends(faces: Array) -> Array:
    """Return the two points of each side of each face. The end of a line has its point twice."""
    return faces[:, [[0, 1], [1, 2], [0, 2]] if faces.shape[1] == 3 else [[0, 0], [1, 1]]]


def _distinct(faces: Array, count: int) -> tuple[Array, Array, Array]:
    """Return each face that has not collapsed once, its sides' numbers, and each side's faces."""
    faces = np.sort(faces, axis=1).astype(np.int64)
    faces = faces[np.diff(faces).all(axis=1)]
    faces = faces[np.lexsort(faces.T)]
    faces = faces[np.diff(faces, axis=0, prepend=-1).any(axis=1)]
    _, sides, counts = np.unique(_ends(faces) @ [count, 1], return_inverse=True, return_counts=True)
    return faces, sides.reshape(faces.shape), counts


def _groups(rows: Array, count: int) -> Array:
    """Return, for each number below `count`, the least one that a chain of rows joins it to."""
    labels, columns = np.arange(count), np.ascontiguousarray(rows.T)
    while not ((own := labels[columns]) == (least := own.min(axis=0))).all():
        np.minimum.at(labels, own.ravel(), np.tile(least, len(own)))
        while not np.array_equal(labels, shorter := labels[labels]):
            labels = shorter
    return labels


def _sheets(sides: Array, counts: Array) -> tuple[Array, Array]:
    """Return each face's sheet, and which way it is turned in that, or 0 if no way fits."""
    order = np.argsort(sides, axis=None)
    faces, columns = np.divmod(order[counts[sides.ravel()[order]] == 2], sides.shape[1])
    # A face's front and back are numbered apart. It goes along its last side backwards.
    fronts = (2 * faces + (columns == sides.shape[1] - 1)).reshape(-1, 2) ^ [0, 1]
    front, back = _groups(np.concatenate([fronts, fronts ^ 1]), 2 * len(sides)).reshape(-1, 2).T
    return front // 2, np.sign(back - front)


def _odd(sides: Array, parts: Array, among: Array) -> tuple[Array, Array]:
    """Return a face and a column for each side, `among` some, that a part has an odd number of."""
    rows, columns = among[sides].nonzero()
    keys = parts[rows] * len(among) + sides[rows, columns]
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    return rows[firsts[counts % 2 == 1]], columns[firsts[counts % 2 == 1]]


def _labels(count: int, joints: Array, open_sheets: Array) -> Array:
    """Return random bits for each sheet. They cancel at each side, and are 0 for an open sheet.

    `joints` has pairs of a side and a sheet. This is Gaussian elimination, modulo 2.
    """
    labels = scrambled(np.arange(count))
    meeting, rows = dict[int, list[int]](), dict[int, frozenset[int]]()
    labels[open_sheets] = 0
    for side, sheet in joints[labels[joints[:, 1]] != 0].tolist():
        meeting.setdefault(side, []).append(sheet)
    for row in dict.fromkeys(map(frozenset, meeting.values())):
        while row and (last := max(row)) in rows:
            row ^= rows[last]
        if row:
            rows[last] = row
    for last in sorted(rows):
        labels[last] ^= np.bitwise_xor.reduce(labels[list(rows[last])])
    return labels


def _lids(points: Array, faces: Array, rows: Array, columns: Array, parts: Array) -> Array:
    """Return a face from each of these sides to the middle of its loop, or of its part's chains."""
    edges, owners, is_line = (
        _ends(faces[rows])[np.arange(len(rows)), columns],
        parts[rows],
        faces.shape[1] == 2,
    )
    used, numbers = np.unique(owners[:, None] * len(points) + edges, return_inverse=True)
    chains = _groups(numbers := numbers.reshape(-1, 2), len(used))
    is_loose = np.isin(chains, chains[np.bincount(numbers.ravel()) % 2 == 1]) | is_line
    loops = np.where(is_loose[numbers[:, 0]], len(used) + owners, chains[numbers[:, 0]])
    sums = np.column_stack([np.bincount(loops, axis) for axis in points[edges].mean(axis=1).T])
    middles = sums[loops] / np.bincount(loops)[loops, None]
    return np.concatenate([points[edges[:, int(is_line) :]], middles[:, None]], axis=1)


def _areas(corners: Array) -> Array:
    spans = corners[:, 1:] - corners[:, :1]
    vectors = np.cross(spans[:, 0], spans[:, 1]) / 2 if corners.shape[1] == 3 else spans[:, 0]
    return np.asarray(np.linalg.norm(vectors, axis=1))


def _extents(corners: Array, sheets: Array, wanted: Array) -> Array:
    """Return the sides of the bounding box of each wanted sheet, which is named by a face of it."""
    rows = np.isin(sheets, wanted)
    low, high = corners[:, 0].copy(), corners[:, 0].copy()
    np.minimum.at(low, sheets[rows], corners[rows].min(axis=1))
    np.maximum.at(high, sheets[rows], corners[rows].max(axis=1))
    return np.asarray(high[wanted] - low[wanted])


def _welded(points: Array, faces: Array, rim: Array) -> Array:
    """Return the point that stands for each. Those of the rim that nearly coincide become one."""
    from scipy.spatial import KDTree

    lengths = np.linalg.norm(points[faces] - points[np.roll(faces, 1, axis=1)], axis=2)
    reach = np.full(len(points), _CRACK * np.linalg.norm(np.ptp(points, axis=0)))
    np.minimum.at(reach, faces.ravel(), np.repeat(_SAME_CORNER * lengths.min(1), faces.shape[1]))
    ends = np.unique(rim)
    gaps, others = KDTree(points[ends]).query(points[ends], np.arange(min(8, len(ends))) + 1)
    is_same = gaps <= np.minimum(reach[ends, None], reach[ends[others]])
    return _groups(ends[np.column_stack([is_same.nonzero()[0], others[is_same]])], len(points))


def _across_cracks(corners: Array, sheets: Array, is_rim: Array) -> tuple[Array, Array]:
    """Join the sheets that only cracks divide. Return them, and which of the rim is a crack."""
    rows, columns = is_rim.nonzero()
    start, end, apexes = (corners[rows, (columns + n) % 3] for n in range(3))
    lengths, whole = np.linalg.norm(end - start, axis=1), np.ptp(corners, axis=(0, 1))
    gaps, others = _nearest_edges(np.stack([start, end], axis=1), lengths, apexes)
    is_near = gaps < np.minimum(_ACROSS * lengths, _CRACK * np.linalg.norm(whole))
    sheets = _groups(sheets[np.c_[rows, rows[others]][is_near]], len(corners))[sheets]
    sizes = np.linalg.norm(_extents(corners, sheets, sheets[rows]), axis=1)
    return sheets, is_near & (gaps <= _CRACK * sizes)


def _nearest_edges(edges: Array, lengths: Array, apexes: Array) -> tuple[Array, Array]:
    """Return how far each edge's middle is from the nearest other edge, and which that is.

    One that lies beyond the apex of the edge's triangle does not count: a ribbon is no crack.
    """
    from scipy.spatial import KDTree

    middles, along = edges.mean(axis=1), (edges[:, 1] - edges[:, 0]) / lengths[:, None]
    heights = apexes - middles - along * np.vecdot(along, apexes - middles)[:, None]
    least, nearest = np.full(len(edges), np.inf), np.arange(len(edges))
    # Of two edges that are close enough to matter, the longer one finds the other.
    tree, reach = KDTree(middles), (0.5 + _ACROSS) * lengths
    # One that has a twin looks no farther, or each sliver of a long cylinder would find them all.
    marks = np.column_stack([middles, lengths])
    apart = KDTree(marks).query(marks, 2)[0][:, 1]
    reach = np.where(apart < _TWIN * lengths, 2 * apart, reach)
    counts = tree.query_ball_point(middles, reach, return_length=True)
    starts = np.flatnonzero(np.diff(np.cumsum(counts) // _PAIRS_AT_ONCE)) + 1
    for some in np.split(np.arange(len(edges)), starts):
        found = tree.query_ball_point(middles[some], reach[some])
        one, other = np.repeat(some, list(map(len, found))), np.concatenate(found)
        one, other = np.concatenate([one, other]), np.concatenate([other, one])
        offsets, way = edges[other, 0] - middles[one], along[other]
        offsets += way * (-np.vecdot(way, offsets)).clip(0, lengths[other])[:, None]
        gaps, height = np.linalg.norm(offsets, axis=1), np.linalg.norm(heights[one], axis=1)
        is_beyond = np.vecdot(offsets, heights[one]) > 0.9 * height * np.maximum(gaps, height)
        gaps[is_beyond | (one == other)] = np.inf
        np.minimum.at(least, one, gaps)
        is_best = gaps == least[one]
        nearest[one[is_best]] = other[is_best]
    return least, nearest
