"""Measures a sample's arrays against its mesh."""

from collections.abc import Iterator
from typing import Any, TypedDict

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.tree import (
    ELEMENT_TYPES,
    Array,
    Node,
    as_text,
    child,
    children,
    nodes_per_element,
    value_of,
)

_HOLDERS = ("GridCoordinates_t", "FlowSolution_t", "DiscreteData_t")


class SizeCheck(TypedDict):
    """An array's size, and the size that the mesh calls for."""

    path: str
    time: float
    size: int
    expected: int
    basis: str


class ConnectivityRange(TypedDict):
    """The range of a connectivity's numbers, which must lie in 1..limit."""

    path: str
    time: float
    low: int
    high: int
    limit: int
    unit: str


def measure_mesh(data: dict[float, Node]) -> tuple[list[SizeCheck], list[ConnectivityRange]]:
    """Return the size of each array on a mesh, and the range of each connectivity.

    Each is measured at the first time at which it is wrong. A connectivity that steps share is
    gone through once.
    """
    size_checks: dict[str, SizeCheck] = {}
    ranges: dict[str, ConnectivityRange] = {}
    latest: dict[str, list[object]] = {}  # by zone, what its ranges were last worked out from
    for time in sorted(data):
        for base in children(data[time], "CGNSBase_t"):
            for zone in children(base, "Zone_t"):
                path = f"{base[0]}/{zone[0]}"
                sizes = np.asarray(zone[1])
                if sizes.dtype.kind not in "iuf" or not sizes.size or sizes.size % 3:
                    raise SampleError(
                        f'zone "{path}" does not say how many points and cells it has'
                    )
                sizes = sizes.reshape(-1, 3)
                for size_check in _size_checks(zone, sizes, path, float(time)):
                    known = size_checks.get(size_check["path"])
                    if known is None or known["size"] == known["expected"]:
                        size_checks[size_check["path"]] = size_check
                if latest.get(path) == (topology := _topology(zone, sizes)):
                    continue
                latest[path] = topology
                for found in _connectivity_ranges(zone, int(sizes[:, 0].prod()), path, float(time)):
                    seen = ranges.get(found["path"])
                    if seen is None or 1 <= seen["low"] <= seen["high"] <= seen["limit"]:
                        ranges[found["path"]] = found
    return list(size_checks.values()), list(ranges.values())


def _topology(zone: Node, sizes: Array) -> list[object]:
    """Return a list that is equal for the steps that have the same sizes and share their cells."""
    values = (node[1] for each in children(zone, "Elements_t") for node in (each, *each[2]))
    # Two numbers are a section's type or its range, of which each step may have its own copy.
    return [sizes.tolist(), *(np.ravel(v).tolist() if np.size(v) <= 2 else id(v) for v in values)]


def _size_checks(zone: Node, sizes: Array, path: str, time: float) -> Iterator[SizeCheck]:
    def size_check(names: str, size: int, expected: int, basis: str) -> SizeCheck:
        return SizeCheck(
            path=f"{path}/{names}", time=time, size=size, expected=expected, basis=basis
        )

    for holder in zone[2]:
        if holder[3] in _HOLDERS and (extent := _extent(holder, sizes)):
            for name, value, _, _ in children(holder, "DataArray_t"):
                if value is not None:
                    shape = np.shape(value)
                    # A vector may be kept whole, one row per point.
                    size = shape[0] if shape[:1] == extent[:1] else int(np.size(value))
                    yield size_check(
                        f"{holder[0]}/{name}", size, extent[0], f"{extent[0]:,} {extent[1]}"
                    )
    for section, element, connectivity, count in _sections(zone):
        if count is not None and (width := nodes_per_element(element)):
            names = f"{section[0]}/ElementConnectivity"
            basis = f"{count:,} elements of {width} points"
            yield size_check(names, int(np.size(connectivity)), count * width, basis)


def _extent(holder: Node, sizes: Array) -> tuple[int, str] | None:
    """Return how many values each of the holder's arrays must have, and what they count.

    Return None for faces, edges and integration points, which the zone does not count.
    """
    if (points := value_of(holder, "PointList")) is not None:
        return np.atleast_1d(points).shape[-1], "listed entities"
    if (corners := value_of(holder, "PointRange")) is not None:
        return int((abs(np.diff(corners.reshape(-1, 2))) + 1).prod()), "listed entities"
    marker = value_of(holder, "GridLocation")
    location = "Vertex" if marker is None else as_text(marker)
    if location not in ("Vertex", "CellCenter"):
        return None
    counts = sizes[:, int(location == "CellCenter")]
    if (rind := value_of(holder, "Rind")) is not None:
        counts = counts + rind.reshape(-1, 2).sum(axis=1)
    return int(counts.prod()), "points" if location == "Vertex" else "cells"


def _sections(zone: Node) -> Iterator[tuple[Node, str, Any, int | None]]:
    """Yield each section with its element type, its connectivity unread, and any element count."""
    for section in children(zone, "Elements_t"):
        _, connectivity, _, _ = child(section, "ElementConnectivity") or [None] * 4
        if connectivity is not None and section[1] is not None:
            span = value_of(section, "ElementRange")
            count = None if span is None else int(span.flat[1]) - int(span.flat[0]) + 1
            yield (
                section,
                _element_type(np.asarray(section[1]).flat[0]),
                connectivity,
                count,
            )


def _element_type(code: int) -> str:
    if not 0 <= code < len(ELEMENT_TYPES):
        raise SampleError(f"its connectivity names the element type {code}, which CGNS lacks")
    return ELEMENT_TYPES[int(code)]


def _connectivity_ranges(
    zone: Node, num_points: int, path: str, time: float
) -> Iterator[ConnectivityRange]:
    for section, element, connectivity, _ in _sections(zone):
        limit, unit = num_points, "point"
        starts = value_of(section, "ElementStartOffset")
        numbers = _without_markers(np.asarray(connectivity).ravel(), element, starts)
        if element == "NFACE_n":
            # Cells made of faces, whose sign is their orientation.
            spans = (value_of(each, "ElementRange") for each in children(zone, "Elements_t"))
            limit = max((int(span.max()) for span in spans if span is not None), default=0)
            numbers, unit = abs(numbers), "face"
        if numbers.size:
            low, high = int(numbers.min()), int(numbers.max())
            where = f"{path}/{section[0]}/ElementConnectivity"
            yield ConnectivityRange(
                path=where, time=time, low=low, high=high, limit=limit, unit=unit
            )


def _without_markers(connectivity: Array, element: str, starts: Array | None) -> Array:
    """Return a connectivity without the types and sizes that stand between its elements.

    MIXED puts its type before each element; before CGNS 4, polygons had their size there.
    """
    if element == "MIXED" and starts is not None:
        return np.delete(connectivity, starts[:-1])
    if element not in ("MIXED", "NGON_n", "NFACE_n") or starts is not None:
        return connectivity
    markers, position = [], 0
    while position < connectivity.size:
        markers.append(position)
        marker = int(connectivity[position])
        width = nodes_per_element(_element_type(marker)) if element == "MIXED" else marker
        if not width or not 0 < width < connectivity.size - position:
            raise SampleError(
                f"its {element} connectivity stops making sense at entry {position:,}"
            )
        position += width + 1
    return np.delete(connectivity, markers)
