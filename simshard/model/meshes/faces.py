"""Finds the faces of a zone's cells that have no cell on their other side."""

from collections.abc import Iterator, Sequence

import numpy as np

from simshard.model.meshes.cells import POLYGONS, POLYHEDRA, CellBlock, by_type, polygon_blocks
from simshard.model.meshes.elements import mirrored, shape_of, sides_of
from simshard.model.meshes.measures import measure, outward_faces, scrambled
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.zone_view import ZoneView, in_chunks
from simshard.model.tree import Array


def extent_of(zones: Sequence[ZoneView]) -> Array:
    """Return the lowest and the highest coordinate of some zones, for each of three axes."""
    bounds = np.concatenate([zone.bounds for zone in zones], axis=1)
    return np.column_stack([bounds.min(axis=1), bounds.max(axis=1)])


def flat_axis(zones: Sequence[ZoneView]) -> int | None:
    """Return the axis across the plane that all the zones lie in, or None. Of several, the last."""
    flat = flat_axes(np.ptp(extent_of(zones), axis=1))
    return flat[-1] if flat else None


def flat_axes(lengths: Array) -> list[int]:
    """Return the axes along which a box with these sides has no extent, but for rounding."""
    return np.flatnonzero(lengths <= 1e-7 * lengths.max()).tolist()


def face_keys(faces: Ragged) -> Array:
    """Return a number for each face that is equal for faces with the same corners.

    It is 0 for a face that has collapsed, as one of a hexahedron that stands for a wedge.
    """
    counts = faces.values != faces.following
    keys = faces.sums(scrambled(faces.values) * counts)
    keys[faces.sums(counts.astype(np.int32)) < np.minimum(faces.sizes, 3)] = 0
    return keys


def all_among(faces: Ragged, points: Array) -> Array:
    """Return which rows have only points for which the mask `points` is true."""
    return np.asarray(faces.sums((~points[faces.values]).astype(np.int32)) == 0)


def flipped(block: CellBlock, which: Array) -> CellBlock:
    """Return the faces, with those that the mask `which` selects turned over."""
    if isinstance(block.nodes, Ragged):
        return block._replace(nodes=block.nodes.reversed(which))
    turned = block.nodes[:, mirrored(shape_of(block.element), block.nodes.shape[1])]
    return block.with_values(np.where(which[:, None], turned, block.nodes))


def outer_faces(zone: ZoneView, among: Array | None = None) -> list[CellBlock]:
    """Return the faces on a zone's boundary, facing out, each with its cell as its id.

    In 2-D they are edges, with the domain on their left as seen from the positive `flat_axis`.
    With `among`, a mask of points, only faces whose corners are all among those are looked at.
    """

    def cells() -> Iterator[CellBlock]:
        for chunk in in_chunks(zone.cells):
            if among is not None:
                points = zone.points_of_cells(chunk)
                chunk = chunk.take(np.flatnonzero(~all_among(points, ~among)))
            if len(chunk.ids):
                yield chunk

    # Two passes, since all the faces of a volume would take several times its memory.
    keys = [face_keys(side.corners) for chunk in cells() for side in sides_of_cells(zone, chunk)]
    single = single_keys(np.concatenate([np.empty(0, np.uint64), *keys]))
    keys_of_sides, found = iter(keys), []
    for chunk in cells() if single.size else ():
        for side in sides_of_cells(zone, chunk):
            is_outer = find(single, next(keys_of_sides)) >= 0
            if among is not None:
                is_outer &= all_among(side.corners, among)
            if is_outer.any():
                found.append(_facing_out(zone, chunk, side.take(np.flatnonzero(is_outer))))
    return by_type(found)


def find(ordered: Array, wanted: Array) -> Array:
    """Return the position of each wanted value in an ordered array, or -1 if it is not there."""
    if not ordered.size:
        return np.full(len(wanted), -1)
    positions = np.minimum(np.searchsorted(ordered, wanted), len(ordered) - 1)
    return np.where(ordered[positions] == wanted, positions, -1)


def single_keys(keys: Array) -> Array:
    """Return, in order, the keys that occur once and are not 0. `keys` is sorted in place."""
    keys.sort()
    differs = np.concatenate([[True], keys[1:] != keys[:-1], [True]])[: len(keys) + 1]
    return np.asarray(keys[differs[1:] & differs[:-1] & (keys != 0)])


def sides_of_cells(zone: ZoneView, chunk: CellBlock) -> Iterator[CellBlock]:
    """Yield all the sides of a chunk's cells, each with its cell as its id."""
    if chunk.element == POLYHEDRA:
        owners = np.repeat(chunk.ids, chunk.rows.sizes)
        blocks = polygon_blocks(owners, outward_faces(zone, chunk))
        yield from (block for block in blocks if len(block.ids))
    elif chunk.element == POLYGONS:
        edges = np.column_stack([chunk.values, chunk.rows.following])
        yield CellBlock("BAR_2", np.repeat(chunk.ids, chunk.rows.sizes), edges)
    else:
        for element, columns in sides_of(shape_of(chunk.element), chunk.values.shape[1]):
            yield CellBlock(element, chunk.ids, chunk.values[:, columns])


def _facing_out(zone: ZoneView, chunk: CellBlock, sides: CellBlock) -> CellBlock:
    """Turn over the sides of those cells that are inside out, or in 2-D clockwise."""
    volumes, _, vectors = measure(zone, chunk.take(np.searchsorted(chunk.ids, sides.ids)))
    if vectors is not None:
        # A flat cell's area vector lies along the flat axis.
        volumes = vectors.sum(axis=1)
    return flipped(sides, volumes < 0)
