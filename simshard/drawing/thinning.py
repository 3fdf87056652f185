"""Thins out the large arrays of a stored step, so that drawing it takes little memory."""

import math
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from simshard.model.lazy_array import LazyArray
from simshard.model.meshes.elements import dimension_of
from simshard.model.tree import (
    ELEMENT_TYPES,
    Array,
    Node,
    child,
    children,
    data_array,
    nodes_per_element,
    text_of,
    walk,
)
from simshard.store.streaming import StoredArray

_MAX_BYTES = 16 << 20
_POINTS = 40_000
_PIXELS = 1000


def thinned(node: Node) -> Node:
    """Return a tree in which a large zone is a cloud of points, and a large array is coarser."""
    name, value, below, label = node
    if label == "Zone_t" and sum(_nbytes(each[1]) for _, each in walk(node)) > _MAX_BYTES:
        # The solutions are for a field that has no one value at each point or cell.
        solutions = map(thinned, children(node, "FlowSolution_t"))
        return [name, None, [*_clouds(node), *solutions], "UserDefinedData_t"]
    if _nbytes(value) > _MAX_BYTES:
        value = _coarser(value)
    return [name, value, list(map(thinned, below)), label]


def _nbytes(value: Any) -> int:
    return 0 if value is None else int(value.nbytes)


def _every(count: int, limit: int) -> Array:
    return np.arange(0, count, count // limit + 1)


def _coarser(array: StoredArray) -> LazyArray:
    """Return a line or an image of an array: its middle slice, if it has more than two axes."""
    limit = _PIXELS if array.ndim > 1 else _POINTS
    middle = [np.array(size // 2) for size in array.shape[:-2]]
    axes = [_every(size, limit) for size in array.shape[-2:]]
    indices = (*middle, *np.ix_(*axes))
    return LazyArray(list(map(len, axes)), array.dtype, partial(array.take, indices))


def _at(array: StoredArray, positions: Array) -> Array:
    """Return some values of a mesh's array, which CGNS counts in Fortran's order."""
    return array.take(np.unravel_index(positions, array.shape, "F"))


def _clouds(zone: Node) -> Iterator[Node]:
    """Yield a zone of some points with their fields, and one of some cells with theirs."""
    grids = children(zone, "GridCoordinates_t")[:1]
    columns = [n for grid in grids for n in children(grid, "DataArray_t") if n[1] is not None]
    if len({value.size for _, value, _, _ in columns}) != 1:
        return
    for solution in children(zone, "FlowSolution_t"):
        count = columns[0][1].size
        chosen = _every(count, _POINTS)
        points: Any = partial(np.asarray, chosen)
        if text_of(solution, "GridLocation", "Vertex") != "Vertex":
            count = math.prod(np.reshape(zone[1], (-1, 3))[:, 1].tolist())
            chosen = _every(count, _POINTS)
            points = cache(partial(_a_point_of_each, zone, chosen, columns[0][1]))
        coordinates = [
            data_array(name, _lazy_at(value, len(chosen), points)) for name, value, _, _ in columns
        ]
        fields = [
            data_array(name, _lazy_at(value, len(chosen), partial(np.asarray, chosen)))
            for name, value, _, _ in children(solution, "DataArray_t")
            if value is not None and value.size == count
        ]
        below = [["", None, coordinates, "GridCoordinates_t"], ["", None, fields, "FlowSolution_t"]]
        yield [solution[0], None, below, "Zone_t"]


def _lazy_at(array: StoredArray, count: int, positions: Any) -> Any:
    return LazyArray([count], array.dtype, lambda: _at(array, positions()))


def _a_point_of_each(zone: Node, cells: Array, coordinate: StoredArray) -> Array:
    """Return the index of one corner of each of some cells. One that is not found is at point 0."""
    if text_of(zone, "ZoneType") == "Structured":
        shape = [max(size - 1, 1) for size in coordinate.shape]
        corners = np.unravel_index(cells % math.prod(shape), shape, "F")
        return np.asarray(np.ravel_multi_index(corners, coordinate.shape, order="F"))
    sections = [(_element_of(each), each) for each in children(zone, "Elements_t")]
    highest = max((dimension_of(element) for element, _ in sections), default=0)
    points, first = np.ones(len(cells), np.int64), 0
    for element, section in sections:
        if dimension_of(element) == highest:
            low, high = _span(section)
            inside = (first <= cells) & (cells <= first + high - low)
            points[inside] = _first_values(section, cells[inside] - first)
            if element == "NFACE_n":
                points[inside] = _first_points(sections, abs(points[inside]))
            first += high - low + 1
    return np.clip(points - 1, 0, coordinate.size - 1)


def _first_points(sections: list[tuple[str, Node]], faces: Array) -> Array:
    points = np.ones(len(faces), np.int64)
    for element, section in sections:
        low, high = _span(section)
        if element != "NFACE_n" and (inside := (low <= faces) & (faces <= high)).any():
            points[inside] = _first_values(section, faces[inside] - low)
    return points


def _element_of(section: Node) -> str:
    return ELEMENT_TYPES[int(np.ravel(section[1])[0])]


def _span(section: Node) -> list[int]:
    """Return the numbers of a section's first and last elements."""
    return list(map(int, np.ravel(_value(section, "ElementRange"))[:2]))


def _first_values(section: Node, rows: Array) -> Array:
    """Return the first point of some of a section's elements, or the first face of polyhedra."""
    element, connectivity = _element_of(section), _value(section, "ElementConnectivity")
    if (offsets := _value(section, "ElementStartOffset")) is not None:
        starts = _at(offsets, rows) + (element == "MIXED")
    else:
        starts = rows * (nodes_per_element(element) or 0)
    return connectivity.take(np.unravel_index(starts, connectivity.shape))  # type: ignore[no-any-return]


def _value(node: Node, name: str) -> Any:
    return (child(node, name) or [None, None])[1]
