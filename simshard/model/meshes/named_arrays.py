"""Turns named arrays into CGNS trees, by the rules in `docs/formats.md`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.cells import CellBlock, Cells
from simshard.model.meshes.mesh import Fields, Mesh
from simshard.model.meshes.zones import components, tree_of
from simshard.model.tree import Array, Node, as_characters, nodes_per_element

_TIME_KEYS = ("time", "times")
_POINT_KEYS = ("points", "nodes")
_CELL_KEYS = {
    "tetrahedra": "TETRA_4",
    "hexahedra": "HEXA_8",
    "triangles": "TRI_3",
    "quads": "QUAD_4",
    "lines": "BAR_2",
}


def trees_from_arrays(named: Mapping[str, Any]) -> dict[float, Node]:
    """Return a tree for each time, from arrays of times, points, cells and fields."""
    arrays = {str(name): _as_array(name, value) for name, value in named.items()}
    if not arrays:
        raise SampleError("it holds no arrays")
    clock = _take_times(arrays)
    times = clock or [0.0]
    points = _take_points(arrays, len(times))
    cells = Cells([] if points is None else _take_blocks(arrays))
    # By number of values. Where there are as many cells as points, points win.
    locations = {} if cells.dimension is None else {cells.spans[cells.dimension].stop: "CellCenter"}
    meshes = []
    if points is not None:
        locations[points.shape[-2]] = "Vertex"
        # Column by column, so that the steps of a still mesh share their coordinates.
        each = list(points) if points.ndim == 3 else [np.asfortranarray(points)] * len(times)
        meshes = [Mesh(own, cells, fields_on_all_cells=False) for own in each]

    scalars: list[Fields] = [{} for _ in times]
    for name, array in arrays.items():
        if array.ndim == 0:
            scalars[0][name] = (
                as_characters(array.item()) if array.dtype.kind == "U" else array[None]
            )
            continue
        transient = bool(clock) and _has_time_axis(name, array, len(times), locations)
        for step in range(len(times)):
            value = array[step, ...] if transient else array
            if meshes and value.ndim:
                _check_components(name, value, arrays)
                on_cells = locations.get(len(value)) == "CellCenter"
                (meshes[step].cell_fields if on_cells else meshes[step].point_fields)[name] = value
            elif transient or step == 0:
                scalars[step][name] = np.atleast_1d(value)
    return {
        time: tree_of(meshes[step : step + 1], scalars[step], time)
        for step, time in enumerate(times)
    }


def _as_array(name: str, value: Any) -> Array:
    try:
        array: Array = np.asanyarray(value)
    except ValueError as error:
        raise SampleError(f'"{name}" is not an array: {error}') from error
    return array


def is_mesh_or_time(name: str, ndim: int) -> bool:
    """Return whether an array is, as it stands, the times, points or cells of one sample."""
    return (name in _TIME_KEYS and ndim == 1) or (name in (*_POINT_KEYS, *_CELL_KEYS) and ndim == 2)


def _take_times(arrays: dict[str, Array]) -> list[float] | None:
    key = next((key for key in _TIME_KEYS if key in arrays and arrays[key].ndim == 1), None)
    if key is None:
        return None
    return checked_times(arrays.pop(key), key)


def checked_times(values: Array, key: str) -> list[float]:
    """Return the array `key` as times, or raise `SampleError` unless it is finite and increases."""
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


def _take_points(arrays: dict[str, Array], steps: int) -> Array | None:
    key = next((key for key in _POINT_KEYS if key in arrays and arrays[key].ndim > 1), None)
    if key is None:
        return None
    points = arrays.pop(key)
    if points.shape[:-2] not in ((), (steps,)) or not 1 <= points.shape[-1] <= 3:
        raise SampleError(
            f'"{key}" has shape {points.shape}; expected (points, 1 to 3), '
            f"or ({steps}, points, 1 to 3) for a mesh that moves"
        )
    return points


def _take_blocks(arrays: dict[str, Array]) -> list[CellBlock]:
    blocks, first = [], 0
    for name, element in _CELL_KEYS.items():
        if name in arrays:
            cells, width = arrays.pop(name), nodes_per_element(element)
            if cells.dtype.kind not in "iu" or cells.shape[1:] != (width,):
                raise SampleError(
                    f'"{name}" is {cells.dtype} of shape {cells.shape}; expected integers of shape '
                    f"(cells, {width}), counting points from 0"
                )
            dtype = np.int32 if np.can_cast(cells.dtype, np.int32) else np.int64
            blocks.append(CellBlock(element, first + np.arange(len(cells)), cells.astype(dtype)))
            first += len(cells)
    return blocks


def _has_time_axis(name: str, array: Array, steps: int, locations: dict[int, str]) -> bool:
    steps_of_a_field = array.ndim > 1 and array.shape[1] in locations
    if len(array) == steps:
        return steps_of_a_field or steps not in locations
    if steps_of_a_field and len(array) not in locations:
        raise SampleError(f'"{name}" has {len(array)} time steps, but there are {steps} times')
    return False


def _check_components(name: str, value: Array, taken: Mapping[str, Array]) -> None:
    for part, *_ in components(name, value[:0]):
        if part != name and part in taken:
            raise SampleError(f'"{part}" is both an array and a component of "{name}"; rename one')
