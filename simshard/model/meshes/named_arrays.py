"""Turns named arrays into CGNS trees, by the rules in `docs/formats.md`."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.lazy_array import LazyArray
from simshard.model.meshes.cells import CellBlock, Cells
from simshard.model.meshes.elements import dimension_of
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
    arrays = NamedArrays(named)
    return {time: arrays.tree(step, time) for step, time in enumerate(arrays.times)}


class NamedArrays:
    """Arrays that are sorted into times, points, cells and fields by their names and shapes.

    Any may be a `LazyArray`, which is then not read before a step needs it.
    """

    def __init__(self, named: Mapping[str, Any]) -> None:
        arrays = {str(name): _as_array(name, value) for name, value in named.items()}
        if not arrays:
            raise SampleError("it holds no arrays")
        clock = _take_times(arrays)
        self.times = clock or [0.0]
        self._points = _take_points(arrays, len(self.times))
        self._connectivities = {} if self._points is None else _take_cells(arrays)
        # By number of values. Where there are as many cells as points, points win.
        self._locations = dict.fromkeys(_num_cells(self._connectivities), "CellCenter")
        if self._points is not None:
            self._locations[self._points.shape[-2]] = "Vertex"
        self._arrays, self._transient = arrays, set()
        for name, array in arrays.items():
            if array.ndim and clock and _has_time_axis(name, array, len(clock), self._locations):
                self._transient.add(name)
            if self._is_on_mesh(name):
                _check_components(name, array.shape[(name in self._transient) :], arrays)

    @property
    def constants(self) -> Fields:
        """Return the values that lie on no mesh and have no time. They are in the first step."""
        steady = (name for name in self._arrays if name not in self._transient)
        return {name: self._value(name, 0) for name in steady if not self._is_on_mesh(name)}

    def tree(self, step: int, time: float) -> Node:
        """Return the tree of one step, labelled with `time`."""
        meshes, values = [], {}
        if self._points is not None:
            points = np.asarray(self._points[step, ...]) if self._points.ndim == 3 else self._still
            meshes = [Mesh(points, self._cells, fields_on_all_cells=False)]
        for name in self._arrays:
            if self._is_on_mesh(name):
                value = self._value(name, step)
                on_cells = self._locations.get(len(value)) == "CellCenter"
                (meshes[0].cell_fields if on_cells else meshes[0].point_fields)[name] = value
            elif name in self._transient or step == 0:
                values[name] = self._value(name, step)
        return tree_of(meshes, values, time)

    def _is_on_mesh(self, name: str) -> bool:
        return self._points is not None and self._arrays[name].ndim > (name in self._transient)

    def _value(self, name: str, step: int) -> Array:
        array = self._arrays[name]
        if array.ndim == 0 and array.dtype.kind == "U":
            return as_characters(array.item())
        value = array[step, ...] if name in self._transient else array
        return value if value.ndim else np.atleast_1d(value)

    @cached_property
    def _still(self) -> Array:
        """Return the points column by column, so that all steps share their coordinates."""
        return np.asfortranarray(self._points)

    @cached_property
    def _cells(self) -> Cells:
        blocks, first = [], 0
        for element, cells in self._connectivities.items():
            dtype = np.int32 if np.can_cast(cells.dtype, np.int32) else np.int64
            blocks.append(CellBlock(element, first + np.arange(len(cells)), np.array(cells, dtype)))
            first += len(cells)
        return Cells(blocks, owns_blocks=True)


def _as_array(name: str, value: Any) -> Array:
    try:
        array: Any = value if isinstance(value, LazyArray) else np.asanyarray(value)
    except ValueError as error:
        raise SampleError(f'"{name}" is not an array: {error}') from error
    return array  # type: ignore[no-any-return]


def is_mesh_or_time(name: str, ndim: int) -> bool:
    """Return whether an array is, as it stands, the times, points or cells of one sample."""
    return (name in _TIME_KEYS and ndim == 1) or (name in (*_POINT_KEYS, *_CELL_KEYS) and ndim == 2)


def _take_times(arrays: dict[str, Array]) -> list[float] | None:
    key = next((key for key in _TIME_KEYS if key in arrays and arrays[key].ndim == 1), None)
    if key is None:
        return None
    return checked_times(np.asarray(arrays.pop(key)), key)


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


def _take_cells(arrays: dict[str, Array]) -> dict[str, Array]:
    found = {}
    for name, element in _CELL_KEYS.items():
        if name in arrays:
            cells, width = arrays.pop(name), nodes_per_element(element)
            if cells.dtype.kind not in "iu" or cells.shape[1:] != (width,):
                raise SampleError(
                    f'"{name}" is {cells.dtype} of shape {cells.shape}; expected integers of shape '
                    f"(cells, {width}), counting points from 0"
                )
            found[element] = cells
    return found


def _num_cells(connectivities: dict[str, Array]) -> list[int]:
    """Return the number of cells of the highest dimension, or an empty list if there are none."""
    counts: Counter[int] = Counter()
    for element, cells in connectivities.items():
        counts[dimension_of(element)] += len(cells)
    return [counts[max(+counts)]] if +counts else []


def _has_time_axis(name: str, array: Array, steps: int, locations: dict[int, str]) -> bool:
    steps_of_a_field = array.ndim > 1 and array.shape[1] in locations
    if len(array) == steps:
        return steps_of_a_field or steps not in locations
    if steps_of_a_field and len(array) not in locations:
        raise SampleError(f'"{name}" has {len(array)} time steps, but there are {steps} times')
    return False


def _check_components(name: str, shape: tuple[int, ...], taken: Mapping[str, Array]) -> None:
    for part, *_ in components(name, np.empty((0, *shape[1:]))):
        if part != name and part in taken:
            raise SampleError(f'"{part}" is both an array and a component of "{name}"; rename one')
