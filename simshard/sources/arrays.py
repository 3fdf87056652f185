"""Named arrays as CGNS trees, in PLAID's conventions. `docs/sources.md` gives the rules."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.tree import (
    ELEMENT_TYPES,
    Array,
    Node,
    as_characters,
    data_array,
    new_base,
    new_tree,
    nodes_per_element,
    with_globals,
)

_TIME_KEYS = ("time", "times")
_POINT_KEYS = ("points", "nodes")
# key -> (CGNS element type, dimension)
_CELL_KEYS = {
    "lines": ("BAR_2", 1),
    "triangles": ("TRI_3", 2),
    "quads": ("QUAD_4", 2),
    "tetrahedra": ("TETRA_4", 3),
    "hexahedra": ("HEXA_8", 3),
}


@dataclass
class _Mesh:
    points: Array  # (N, dimensions), or (T, N, dimensions) if it moves
    sections: list[Node]
    cell_dim: int
    num_cells: int

    @property
    def locations(self) -> dict[int, str]:
        """By number of values. Where there are as many cells as points, points win."""
        on_cells = {self.num_cells: "CellCenter"} if self.num_cells else {}
        return on_cells | {self.points.shape[-2]: "Vertex"}


def trees_from_arrays(named: Mapping[str, Any]) -> dict[float, Node]:
    arrays = {str(name): np.asanyarray(value) for name, value in named.items()}
    if not arrays:
        raise SampleError("it holds no arrays")
    clock = _take_times(arrays)
    times = clock or [0.0]
    mesh = _take_mesh(arrays, len(times))
    locations = mesh.locations if mesh else {}

    scalars: list[dict[str, Array]] = [{} for _ in times]
    fields: list[dict[str, list[Node]]] = [{} for _ in times]
    for name, array in arrays.items():
        if array.ndim == 0:
            scalars[0][name] = (
                as_characters(array.item()) if array.dtype.kind == "U" else array[None]
            )
            continue
        transient = bool(clock) and _has_time_axis(name, array, len(times), locations)
        for step in range(len(times)):
            value = array[step, ...] if transient else array
            if mesh and value.ndim:
                location = locations.get(len(value), "Vertex")
                fields[step].setdefault(location, []).extend(_components(name, value, arrays))
            elif transient or step == 0:
                scalars[step][name] = np.atleast_1d(value)

    coordinates = _coordinates(mesh, len(times)) if mesh else []
    data = {}
    for step, time in enumerate(times):
        tree = new_tree()
        if mesh:
            tree[2].append(_base(mesh, coordinates[step], fields[step], time))
        # PLAID reads a tree's time from its bases, so every tree needs one.
        data[time] = with_globals(tree, time, scalars[step]) if scalars[step] or not mesh else tree
    return data


def _take_times(arrays: dict[str, Array]) -> list[float] | None:
    key = next((key for key in _TIME_KEYS if key in arrays and arrays[key].ndim == 1), None)
    if key is None:
        return None
    values = arrays.pop(key)
    if values.dtype.kind not in "iuf" or not values.size or not np.isfinite(values).all():
        raise SampleError(f'"{key}" must hold one finite number for each time step')
    times = [float(value) for value in values]
    for step in range(1, len(times)):
        if times[step] <= times[step - 1]:
            raise SampleError(
                f'"{key}" must increase, but step {step} is at {times[step]!r} '
                f"after {times[step - 1]!r}"
            )
    return times


def _take_mesh(arrays: dict[str, Array], steps: int) -> _Mesh | None:
    key = next((key for key in _POINT_KEYS if key in arrays and arrays[key].ndim > 1), None)
    if key is None:
        return None
    points = arrays.pop(key)
    if points.shape[:-2] not in ((), (steps,)) or not 1 <= points.shape[-1] <= 3:
        raise SampleError(
            f'"{key}" has shape {points.shape}; expected (points, 1 to 3), '
            f"or ({steps}, points, 1 to 3) for a mesh that moves"
        )
    sections: list[Node] = []
    counts: dict[int, int] = {}
    # CGNS numbers a zone's cells before its boundary faces.
    for name, (element, dimension) in sorted(_CELL_KEYS.items(), key=lambda item: -item[1][1]):
        if name in arrays:
            cells = arrays.pop(name)
            sections.append(_section(name, element, cells, sum(counts.values()) + 1))
            counts[dimension] = counts.get(dimension, 0) + len(cells)
    cell_dim = max(counts, default=points.shape[-1])
    return _Mesh(points, sections, cell_dim, counts.get(cell_dim, 0))


def _section(name: str, element: str, cells: Array, first: int) -> Node:
    width = nodes_per_element(element)
    if cells.dtype.kind not in "iu" or cells.shape[1:] != (width,):
        raise SampleError(
            f'"{name}" is {cells.dtype} of shape {cells.shape}; expected integers of shape '
            f"(cells, {width}), counting points from 0"
        )
    dtype = np.int32 if np.can_cast(cells.dtype, np.int32) else np.int64
    below = [
        ["ElementRange", np.array([first, first + len(cells) - 1], dtype), [], "IndexRange_t"],
        data_array("ElementConnectivity", cells.astype(dtype).ravel() + 1),
    ]
    header = np.array([ELEMENT_TYPES.index(element), 0], np.int32)
    return [f"Elements_{element}", header, below, "Elements_t"]


def _has_time_axis(name: str, array: Array, steps: int, locations: dict[int, str]) -> bool:
    steps_of_a_field = array.ndim > 1 and array.shape[1] in locations
    if len(array) == steps:
        return steps_of_a_field or steps not in locations
    if steps_of_a_field and len(array) not in locations:
        raise SampleError(f'"{name}" has {len(array)} time steps, but there are {steps} times')
    return False


def _components(name: str, value: Array, taken: Mapping[str, Array]) -> list[Node]:
    """A vector becomes `U_0`, `U_1`, and a tensor `S_0_0`, `S_0_1`."""
    if value.ndim == 1 or not 0 < value[:1].size <= 9:
        return [data_array(name, value)]
    nodes = [
        data_array("_".join([name, *map(str, index)]), value[(slice(None), *index)])
        for index in np.ndindex(value.shape[1:])
    ]
    if clash := next((node[0] for node in nodes if node[0] in taken), None):
        raise SampleError(f'"{clash}" is both an array and a component of "{name}"; rename one')
    return nodes


def _coordinates(mesh: _Mesh, steps: int) -> list[list[Node]]:
    def columns(points: Array) -> list[Node]:
        axes = zip("XYZ", np.ascontiguousarray(points.T), strict=False)
        return [data_array(f"Coordinate{axis}", column) for axis, column in axes]

    if mesh.points.ndim == 3:
        return [columns(points) for points in mesh.points]
    still = columns(mesh.points)
    return [[data_array(node[0], node[1]) for node in still] for _ in range(steps)]


def _base(mesh: _Mesh, coordinates: list[Node], fields: dict[str, list[Node]], time: float) -> Node:
    below = [
        ["ZoneType", as_characters("Unstructured"), [], "ZoneType_t"],
        ["GridCoordinates", None, coordinates, "GridCoordinates_t"],
        *([name, header, list(nodes), label] for name, header, nodes, label in mesh.sections),
    ]
    for location, nodes in fields.items():
        marker = ["GridLocation", as_characters(location), [], "GridLocation_t"]
        below.append([f"{location}Fields", None, [marker, *nodes], "FlowSolution_t"])
    num_points, space_dim = mesh.points.shape[-2:]
    base = new_base(f"Base_{mesh.cell_dim}_{space_dim}", mesh.cell_dim, space_dim, time)
    base[2].append(["Zone", np.array([[num_points, mesh.num_cells, 0]], np.int64), below, "Zone_t"])
    return base
