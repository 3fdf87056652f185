"""Reads single values and elements of a stored step, without loading their arrays."""

from typing import Any, NamedTuple

import numpy as np

from simshard.drawing.canvas import MAX_MAGNITUDE
from simshard.model.meshes.cells import POLYHEDRA
from simshard.model.meshes.elements import dimension_of
from simshard.model.meshes.sections import element_type_of
from simshard.model.meshes.zone_view import ZoneView
from simshard.model.tree import Array, Node, child, children, nodes_per_element, walk
from simshard.store.shard_reader import StoredSample
from simshard.store.streaming import StoredArray, lazy_step


def tree_at(stored: StoredSample, step: int) -> Node:
    """Return one step's tree, unread. What only the first step has holds at all times."""
    (tree,) = lazy_step(stored, step).data.values()
    features = stored.description["features"]
    steady = {each["path"] for each in features if set(each["at"][1:]) == {None}}
    if step and steady:
        (first,) = lazy_step(stored, 0).data.values()
        _graft(tree, first, "", steady)
    return tree


def _graft(node: Node, first: Node, prefix: str, steady: set[str]) -> None:
    own = {each[0]: each for each in node[2]}
    for each in first[2]:
        path = prefix + each[0]
        if each[0] in own:
            _graft(own[each[0]], each, f"{path}/", steady)
        elif steady & {path, *(below for below, _ in walk(each, f"{path}/"))}:
            node[2].append(each)


def is_numeric(array: Any) -> bool:
    """Return whether a node's value is an array of numbers."""
    return array is not None and array.dtype.kind in "biufc" and array.size > 0


def values_at(array: Any, indices: tuple[Array, ...]) -> Array:
    """Read some values as float64, with NaN for those that cannot be drawn."""
    values = array.take(indices) if isinstance(array, StoredArray) else array[indices]
    with np.errstate(all="ignore"):
        values = (abs(values) if values.dtype.kind == "c" else values).astype(np.float64)
        return np.where(abs(values) < MAX_MAGNITUDE, values, np.nan)


def dimension_of_cells(zone: ZoneView) -> int:
    """Return what `zone.dimension` does, without reading the cells."""
    if zone.is_structured:
        return zone.dimension
    return max((each.dimension for each in sections_of(zone)), default=0)


class Section(NamedTuple):
    """An `Elements_t` node, with the numbers of its first and last elements."""

    node: Node
    element: str
    dimension: int
    first: int
    last: int

    def first_values(self, numbers: Array) -> Array:
        """Read the first point of some elements, or the first face of polyhedra."""
        rows = numbers - self.first
        if (offsets := _value(self.node, "ElementStartOffset")) is not None:
            starts = _integers_at(offsets, rows) + (self.element == "MIXED")
        else:
            starts = rows * (nodes_per_element(self.element) or 0)
        return abs(_integers_at(_value(self.node, "ElementConnectivity"), starts))


def sections_of(zone: ZoneView) -> list[Section]:
    """Return a zone's sections, in the order of their elements' numbers."""
    sections = []
    for node in children(zone.node, "Elements_t"):
        span, connectivity = _value(node, "ElementRange"), _value(node, "ElementConnectivity")
        if span is not None and connectivity is not None and connectivity.size:
            element = kind = element_type_of(node)
            if element == "MIXED":  # its first element stands for all
                is_stored = isinstance(connectivity, StoredArray)
                start = connectivity.first_value if is_stored else connectivity
                kind = element_type_of([node[0], start])
            first, last = map(int, np.ravel(span)[:2])
            sections.append(Section(node, element, dimension_of(kind), first, last))
    return sorted(sections, key=lambda section: section.first)


def first_points(sections: list[Section], numbers: Array) -> Array:
    """Return the row of one corner of each of these elements."""
    numbers, points = numbers.copy(), np.ones(len(numbers), np.int64)
    # Polyhedra first, since they lead to faces.
    for section in sorted(sections, key=lambda each: each.element != POLYHEDRA):
        if (inside := (section.first <= numbers) & (numbers <= section.last)).any():
            found = numbers if section.element == POLYHEDRA else points
            found[inside] = section.first_values(numbers[inside])
    return points - 1


def _integers_at(array: Any, positions: Array) -> Array:
    return values_at(array, np.unravel_index(positions, array.shape)).astype(np.int64)


def _value(node: Node, name: str) -> Any:
    """Return a child's value without reading it."""
    return (child(node, name) or [None, None])[1]
