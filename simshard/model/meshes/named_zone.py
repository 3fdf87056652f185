"""Sorts the named arrays of one zone into a mesh, regular grids, and values that lie on neither."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from simshard.model.declared_axes import check_rank, declared_axes
from simshard.model.errors import SampleError
from simshard.model.lazy_array import LazyArray
from simshard.model.meshes.axes import Axes, Shaped, is_grid_axis
from simshard.model.meshes.cells import Cells
from simshard.model.meshes.grids import Boundary, Grid, GridVariable
from simshard.model.meshes.mesh import AXIS_NAMES, Mesh, Region, Remarks
from simshard.model.meshes.named_cells import (
    CELL_SHAPES,
    cells_and_boundaries,
    check_cells,
    highest_cells,
)
from simshard.model.meshes.zones import components
from simshard.model.schema import CELL, COMPONENT, POINT, TIME
from simshard.model.tree import Array

TIME_KEYS = ("time", "times")
POINT_KEYS = ("points", "nodes")
BOUNDARIES = "boundaries"
# Only a declaration by name applies to these, and no pattern.
RESERVED = {*TIME_KEYS, "t", *POINT_KEYS, *CELL_SHAPES}
# As names of a grid's axes, these would be slips of the pen.
PLURALS = {f"{axis}s" for axis in (TIME, POINT, CELL, COMPONENT)}
_MAX_GRID_AXES = 3


class NamedZone:
    """The arrays of one dict. `name` is its key in the sample's dict, or "" for that itself."""

    def __init__(self, name: str, named: Mapping[str, Any]) -> None:
        self.name = name
        self.arrays: dict[str, Array] = {}
        self.axes: dict[str, Axes] = {}  # of the arrays for which they are stated or declared
        self._boundaries: dict[str, Array] = {}
        for key, value in named.items():
            if key == BOUNDARIES and isinstance(value, Mapping):
                self._boundaries = {str(k): _as_array(k, own) for k, own in value.items()}
            else:
                self._add(key, value)
        self._points_key, self._moving_steps = "", 0
        self._points: Array | None = None
        self._tables: dict[str, Array] = {}
        self.places: dict[str, int] = {}
        self._take_mesh()
        self.grids: list[Grid] = []
        self.values: dict[str, GridVariable] = {}
        self._fields: dict[str, tuple[str, GridVariable]] = {}

    def path(self, key: str) -> str:
        """Return what an array is called in the schema and in errors."""
        return f"{self.name}/{key}" if self.name else key

    def shapes(self) -> dict[str, Shaped]:
        """Return what is known of each array, and of the points if they move."""
        grid_axes = {axis for axes in self.axes.values() for axis in axes if is_grid_axis(axis)}
        shapes = {}
        for key, array in self.arrays.items():
            axes = (key,) if key in grid_axes and array.ndim == 1 else None
            shapes[self.path(key)] = Shaped(array.shape, self.axes.get(key, axes), self.places)
        if self._points is not None and self._points.ndim == 3:
            moving = Shaped(self._points.shape, (TIME, POINT, COMPONENT), self.places)
            shapes[self.path(self._points_key)] = moving
        return shapes

    @property
    def declared_steps(self) -> int:
        """The length of the first axis that is declared to be time, or 0 if none is."""
        timed = ((key, axes) for key, axes in self.axes.items() if TIME in axes)
        sizes = (self.arrays[key].shape[axes.index(TIME)] for key, axes in timed)
        return self._moving_steps or next(sizes, 0)

    def take_times(self, keys: list[str]) -> tuple[str, Array] | None:
        """Remove the first of these arrays that is a list of times, and return it with its path."""
        for key in (key for key in keys if key in self.arrays and self.arrays[key].ndim == 1):
            if self.axes.get(key, (TIME,)) == (TIME,):
                return self.path(key), np.asarray(self._take(key, []))
        return None

    def check_steps(self, steps: int) -> None:
        """Raise `SampleError` unless the points stand still, or are given at each step."""
        points = self._points
        if points is not None and (
            points.shape[:-2] not in ((), (steps,)) or not 1 <= points.shape[-1] <= 3
        ):
            raise SampleError(
                f'"{self.path(self._points_key)}" has shape {points.shape}; expected (points, 1 '
                f"to 3), or ({steps}, points, 1 to 3) for a mesh that moves. For another order, "
                "declare its axes in schema"
            )

    def sort(self, settled: Mapping[str, Axes], remarks: Mapping[str, Remarks]) -> None:
        """Put each array on the mesh, on a grid or among the values, by its axes."""
        by_size = sorted(self.axes.keys() & self.arrays, key=lambda k: (-self.arrays[k].size, k))
        grids = {key: self._grid_for(key) for key in by_size}
        for key, array in self.arrays.items():
            axes, grid = settled[self.path(key)], grids.get(key)
            place = next((str(axis) for axis in axes if axis in (POINT, CELL)), None)
            is_misfit = None in axes and bool(self.places)
            first = list(grid.axes) if grid else [place] if place and self.places else []
            variable = GridVariable(
                _arranged(array, axes, [TIME, *first]), TIME in axes, remarks.get(key, {})
            )
            if first or is_misfit:
                self._check_components(
                    key, variable.values.shape[variable.timed :][len(first) or 1 :]
                )
            if grid:
                grid.fields[key] = variable
            elif first or is_misfit:
                self._fields[key] = (place or POINT, variable)
            else:
                names = "\n".join(axis for axis in axes if axis and axis != TIME)
                if names:
                    variable = variable._replace(remarks=variable.remarks | {AXIS_NAMES: names})
                self.values[key] = variable
        if self._boundaries and not self.places:
            self._add_grid_boundaries()

    def mesh(self, step: int) -> Mesh | None:
        """Return the mesh with its fields at one step, if there are points."""
        if self._points is None:
            return None
        cells, regions = self._topology
        points = np.asarray(self._points[step, ...]) if self._points.ndim == 3 else self._still
        mesh = Mesh(
            points,
            cells,
            fields_on_all_cells=False,
            regions=regions,
            name=self.name or "Zone",
            must_fit=False,
        )
        for key, (place, variable) in self._fields.items():
            (mesh.cell_fields if place == CELL else mesh.point_fields)[key] = variable.at(step)
            mesh.field_remarks[place, key] = variable.remarks
        return mesh

    @property
    def kinds_in_cell_fields(self) -> list[str]:
        """The kinds of cell that its cell fields run through, in order. Empty without any."""
        has_any = any(place == CELL for place, _ in self._fields.values())
        return list(highest_cells(self._tables)) if has_any else []

    def _add(self, key: str, value: Any) -> None:
        axes, value = _split_pair(value)
        self.arrays[key] = array = _as_array(self.path(key), value)
        if axes is None:
            axes = declared_axes(self.path(key), *([] if key in RESERVED else [array.ndim]))
        if axes is not None:
            check_rank(self.path(key), array.shape, axes)
            own = [POINT if axis == CELL else axis for axis in axes if axis != COMPONENT]
            if len(set(own)) < len(own):
                raise SampleError(
                    f'"{self.path(key)}" has the axes [{", ".join(axes)}]. Only component may '
                    "repeat, and an array lies on points or on cells"
                )
            if plural := next((axis for axis in axes if axis in PLURALS), None):
                raise SampleError(f'"{self.path(key)}" has the axis {plural}. Write {plural[:-1]}')
            self.axes[key] = axes

    def _take_mesh(self) -> None:
        key = next((k for k in POINT_KEYS if k in self.arrays and self.arrays[k].ndim > 1), None)
        # Otherwise they are declared as a field on a grid.
        if key is None or POINT not in self.axes.get(key, (POINT,)):
            return
        if TIME in (axes := self.axes.get(key, ())):
            self._moving_steps = self.arrays[key].shape[axes.index(TIME)]
        self._points_key, self._points = key, self._take(key, [TIME, POINT])
        for name in (name for name in CELL_SHAPES if name in self.arrays):
            self._tables[name] = self._take(name, [CELL])
            check_cells(name, self._tables[name])
        self.places[POINT] = self._points.shape[-2]
        if counts := highest_cells(self._tables):
            self.places[CELL] = sum(counts.values())

    def _take(self, key: str, first: list[str | None]) -> Array:
        return _arranged(self.arrays.pop(key), self.axes.pop(key, ()), first)

    def _grid_for(self, key: str) -> Grid | None:
        """Return the grid that an array's declared axes span, which is added if it is new."""
        axes, shape = self.axes[key], self.arrays[key].shape
        sizes = {str(a): size for a, size in zip(axes, shape, strict=True) if is_grid_axis(a)}
        if not 1 <= len(sizes) <= _MAX_GRID_AXES or {POINT, CELL} & set(axes) or axes == (key,):
            return None
        grid = next((grid for grid in self.grids if grid.axes.keys() == sizes.keys()), None)
        if not grid:
            is_main = not (self.grids or self.places)
            name = "_".join(filter(None, [self.name, *([] if is_main else sizes)])) or "Zone"
            grid = Grid({axis: self._line(axis, size) for axis, size in sizes.items()}, name=name)
            self.grids.append(grid)
        return grid

    def _line(self, axis: str, size: int) -> Array:
        """Return the coordinates along an axis: the list of its name, or else the indices."""
        if not size:
            raise SampleError(f'the axis "{axis}" is empty')
        line = self.arrays.get(axis, np.empty(()))
        is_own = line.ndim == 1 and self.axes.get(axis, (axis,)) == (axis,)
        return np.asarray(line) if is_own and line.dtype.kind in "iuf" else np.arange(size)

    def _add_grid_boundaries(self) -> None:
        if not self.grids:
            raise SampleError(f'"{self.path(BOUNDARIES)}" needs points, or a grid with axes')
        grid = self.grids[0]
        for name, mask in self._boundaries.items():
            if mask.dtype != bool or mask.shape != grid.shape:
                raise SampleError(
                    f'the boundary "{name}" is {mask.dtype} of shape {mask.shape}; on a grid, '
                    f"expected a mask of shape {grid.shape}"
                )
            grid.boundaries.append(Boundary(name, "BCGeneral", GridVariable(mask, False), None, {}))

    def _check_components(self, key: str, shape: tuple[int, ...]) -> None:
        for part, *_ in components(key, np.empty((0, *shape))) if shape else ():
            if part != key and part in self.arrays:
                raise SampleError(
                    f'"{part}" is both an array and a component of "{key}"; rename one'
                )

    @cached_property
    def _still(self) -> Array:
        """Return the points column by column, so that all steps share their coordinates."""
        return np.asfortranarray(self._points)

    @cached_property
    def _topology(self) -> tuple[Cells, list[Region]]:
        assert self._points is not None
        points = np.asarray(self._points[0, ...]) if self._points.ndim == 3 else self._still
        return cells_and_boundaries(self._tables, self._boundaries, points)


def _split_pair(value: Any) -> tuple[tuple[str, ...] | None, Any]:
    """Return the axes and the array of an `(axes, array)` pair, or None and any other value."""
    if isinstance(value, tuple) and len(value) == 2 and _is_text(value[0]):
        axes, array = value
        if not _is_text(array):  # Two texts, or two rows of them, are an array.
            return (axes,) if isinstance(axes, str) else tuple(axes), array
    return None, value


def _is_text(value: Any) -> bool:
    return isinstance(value, str | tuple | list) and all(isinstance(item, str) for item in value)


def _as_array(name: str, value: Any) -> Array:
    if isinstance(value, Mapping):
        raise not_an_array(name)
    try:
        array: Any = value if isinstance(value, LazyArray) else np.asanyarray(value)
    except ValueError as error:
        raise SampleError(f'"{name}" is not an array: {error}') from error
    return array  # type: ignore[no-any-return]


def not_an_array(name: str) -> SampleError:
    """Return the error for a dict that stands where none can."""
    return SampleError(
        f'"{name}" is not an array, nor a zone, which needs points or a grid with axes. '
        'If this is a WebDataset dict, add "__key__"'
    )


def _arranged(array: Array, axes: Axes, first: list[str | None]) -> Array:
    """Return an array with those of the axes `first` that it has in front, in that order."""
    order = [axes.index(axis) for axis in first if axis in axes]
    order += [index for index in range(array.ndim) if index not in order]
    if order == sorted(order):
        return array
    moved: Any = _Transposed(array, order) if isinstance(array, LazyArray) else None
    return np.ascontiguousarray(array.transpose(order)) if moved is None else moved


class _Transposed(LazyArray):
    """A lazy array in another order. If its first axis stays, it is still read a step at a time."""

    def __init__(self, array: LazyArray, order: list[int]) -> None:
        shape = [array.shape[axis] for axis in order]
        super().__init__(
            shape, array.dtype, lambda: np.ascontiguousarray(np.asarray(array).transpose(order))
        )
        self._array, self._order = array, order

    def __getitem__(self, index: Any) -> LazyArray:
        is_step = isinstance(index, tuple) and type(index[0]) is int and index[1:] == (...,)
        if is_step and self._order[0] == 0:
            return _Transposed(self._array[index], [axis - 1 for axis in self._order[1:]])
        return super().__getitem__(index)
