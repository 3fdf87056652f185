"""Turns a zone into a graph whose nodes are its points, or its cells.

The nodes of a structured zone are counted as `reshape(-1)` lays out its arrays.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import combinations, count

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.cells import POLYGONS, POLYHEDRA, with_ids
from simshard.model.meshes.elements import SIDES, SIZES, nodes_of, shape_of
from simshard.model.meshes.faces import all_among, face_keys, sides_of_cells, single_keys
from simshard.model.meshes.measures import measures_of
from simshard.model.meshes.patches import Patch, patches_of
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.zone_view import CELLS, POINTS, ZoneView, in_chunks
from simshard.model.tree import Array, nodes_per_element


def positions_of(zone: ZoneView, location: str) -> Array:
    """Return the points or the cells' centres, in the zone's shape, with the coordinates last."""
    rows = measures_of(zone).centres if location == CELLS else zone.points
    return np.ascontiguousarray(zone.shaped(rows[:, : zone.space], location))


def edges_of(zone: ZoneView, location: str) -> Array:
    """Return the edges as (2, edges), in order, and each once in both directions.

    Points are joined along the edges of their elements, and cells across their common sides.
    """
    if not zone.dimension:
        raise SampleError(f'zone "{zone.path}" has no cells, and so no edges')
    size = zone.num_cells if location == CELLS else zone.num_points
    numbers = np.argsort(zone.shaped(np.arange(size), location), axis=None)
    codes = [np.empty(0, np.int64)]
    for pair in _neighbours(zone) if location == CELLS else _element_edges(zone):
        one, other = (numbers[ends].ravel() for ends in pair)
        low, high = np.minimum(one, other), np.maximum(one, other)
        codes.append(_distinct((low * size + high)[low != high]))
    low, high = np.divmod(_distinct(np.concatenate(codes)), size)
    return np.stack(
        np.divmod(np.sort(np.concatenate([low * size + high, high * size + low])), size)
    )


def _distinct(values: Array) -> Array:
    # Sorting is several times quicker than the hashing that `np.unique` does.
    values = np.sort(values)
    return np.asarray(values[np.diff(values, prepend=-1) != 0])


def _element_edges(zone: ZoneView) -> Iterator[tuple[Array, Array]]:
    _check_order(zone)
    # The faces of polyhedra are elements of their own.
    for chunk in in_chunks(block for block in zone.elements if block.element != POLYHEDRA):
        if chunk.element == POLYGONS:
            yield chunk.values, chunk.rows.following
        elif links := _links(shape_of(chunk.element), chunk.values.shape[1]):
            starts, ends = np.transpose(links)
            yield chunk.values[:, starts], chunk.values[:, ends]


def _check_order(zone: ZoneView) -> None:
    """Refuse cubic and higher elements, whose further points would be left without an edge."""
    for element in (section.element for section in zone.sections):
        if (size := nodes_per_element(element)) and size not in SIZES[shape_of(element)]:
            raise SampleError(f"its {element} cells are more than quadratic, and give no edges")


@cache
def _links(shape: str, size: int) -> list[tuple[int, int]]:
    """Return the pairs of an element's nodes that are joined.

    A node between corners is joined to those next to it: the middle of an edge to its ends, and
    that of a face to the middles of its edges.
    """
    nodes = nodes_of(shape)[:size]
    sides = SIDES.get(shape, "01" if shape == "BAR" else "").split()
    edges = {frozenset(pair) for s in sides for pair in zip(s, s[1:] + s[0], strict=True)}

    def are_joined(one: frozenset[str], other: frozenset[str]) -> bool:
        if one < other:
            return not any(one < between < other for between in nodes)
        return len(one) == len(other) == 1 and one | other in edges.difference(nodes)

    pairs = combinations(range(size), 2)
    return [(first, second) for first, second in pairs if are_joined(nodes[first], nodes[second])]


def _sides(zone: ZoneView) -> tuple[Array, Array, Ragged]:
    """Return, for each side of each cell, that cell, the side's key, and its corners."""
    if zone.dimension == 1:
        cells = np.concatenate([block.ids.repeat(2) for block in zone.cells])
        ends = np.concatenate([block.values[:, :2].ravel() for block in zone.cells])
        return cells, ends, Ragged.of_table(ends[:, None] - 1)
    sides = [side for chunk in in_chunks(zone.cells) for side in sides_of_cells(zone, chunk)]
    keys = np.concatenate([face_keys(side.corners) for side in sides])
    return np.concatenate([s.ids for s in sides]), keys, Ragged.joined([s.corners for s in sides])


def _neighbours(zone: ZoneView) -> Iterator[tuple[Array, Array]]:
    cells, keys, _ = _sides(zone)
    order = np.argsort(keys)[np.count_nonzero(keys == 0) :]
    cells, keys = cells[order], keys[order]
    # More than two shells or beams can meet at one side.
    for distance in count(1):
        if not (is_shared := keys[distance:] == keys[:-distance]).any():
            return
        yield cells[distance:][is_shared], cells[:-distance][is_shared]


def node_types_of(zone: ZoneView, location: str, boundaries: Sequence[str]) -> Array:
    """Return each point's or cell's boundary, as 1 + its index in `boundaries`, or else 0.

    A cell is on a boundary if one of its outer sides is. Where boundaries meet, the one with fewer
    points counts.
    """
    patches = [patch for patch in patches_of(zone) if patch.name in boundaries]
    masks = [_points_of(zone, patch) for patch in patches]
    members = masks if location == POINTS else list(_cells_on(zone, patches, masks))
    types = np.zeros(zone.num_cells if location == CELLS else zone.num_points, np.int64)
    for number in np.argsort([-mask.sum() for mask in masks], kind="stable"):
        types[members[number]] = 1 + boundaries.index(patches[number].name)
    return np.ascontiguousarray(zone.shaped(types, location))


def _points_of(zone: ZoneView, patch: Patch) -> Array:
    if patch.of_points:
        return zone.point_mask(patch.members)
    return zone.point_mask(zone.points_of(with_ids(zone.elements, patch.members)))


def _cells_on(zone: ZoneView, patches: list[Patch], masks: Iterable[Array]) -> Iterator[Array]:
    if not patches:
        return
    cells, keys, corners = _sides(zone)
    outer = np.flatnonzero(np.isin(keys, single_keys(keys.copy())))
    cells, corners = cells[outer], corners.take(outer)
    for patch, mask in zip(patches, masks, strict=True):
        # A boundary may also name the cells themselves.
        named = np.flatnonzero(np.isin(zone.cell_ids, [] if patch.of_points else patch.members))
        yield named if named.size or not outer.size else cells[all_among(corners, mask)]
