"""Reads netCDF files and Zarr stores through xarray, by the names of their dimensions."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from simshard.model.errors import SampleError
from simshard.model.meshes.grids import Grid, GridVariable
from simshard.model.meshes.mesh import COMPONENT_NAMES
from simshard.model.meshes.named_arrays import NamedArrays, checked_times
from simshard.model.noted_units import note_axes, note_units
from simshard.model.schema import CELL, COMPONENT, POINT, TIME
from simshard.sources.formats.cf.coordinates import (
    along_marked_axes,
    bounds_in,
    directions_in,
    inheriting,
)
from simshard.sources.formats.cf.dimensions import along_time, declared_dimensions, is_component
from simshard.sources.formats.cf.odd_variables import (
    NOTES,
    with_members_apart,
    without_blank_coordinates,
    without_odd_variables,
)
from simshard.sources.formats.cf.opening import open_groups
from simshard.sources.formats.cf.ugrid import Topology, take_topologies
from simshard.sources.formats.cf.values import decoded
from simshard.sources.formats.grids import gridded_sample
from simshard.sources.formats.lazy_sample import TIMESTAMP, LazySample
from simshard.sources.formats.nested_arrays import constants_of, not_carried
from simshard.sources.formats.zarr_store import unlabelled_arrays
from simshard.sources.results.combine import combined


def read_labelled(path: Path, notes: list[str]) -> LazySample:
    """Read a netCDF file or a Zarr store. Each of its groups gives zones of its own."""
    if path.is_dir() and (plain := unlabelled_arrays(path)):
        return plain.whole(notes)
    with open_groups(path) as groups:
        return sample_of_groups(groups, path, notes)


def sample_of_groups(
    groups: dict[str, Any], path: Path, notes: list[str], index: Mapping[str, int] = {}
) -> LazySample:
    """Read xarray datasets, given by group, as one sample: whole, or at an `index` by dimension."""
    groups = {name: without_odd_variables(own) for name, own in groups.items()}
    notes += dict.fromkeys(note for own in groups.values() for note in own.encoding[NOTES])
    groups = {name: _numbers_at(inheriting(name, groups), index, notes) for name in groups}
    filled = {name: dataset for name, dataset in groups.items() if dataset.data_vars}
    if not filled:
        raise SampleError(" ".join([f"{path.name} holds no variables.", *notes]).rstrip("."))
    samples = {
        name.replace("/", "_") or "Zone": _sample_of(own, notes) for name, own in filled.items()
    }
    sample = combined(samples, [])
    for dataset in groups.values():
        # `history` and the like would tell two equal results apart.
        own = {k: v for k, v in dataset.attrs.items() if not TIMESTAMP.search(str(v))}
        sample.constants = constants_of(own) | sample.constants
    return sample


def _numbers_at(dataset: Any, index: Mapping[str, int], notes: list[str]) -> Any:
    dataset = dataset.isel(index, missing_dims="ignore") if index else dataset
    return without_blank_coordinates(decoded(with_members_apart(dataset), index, notes), notes)


def _sample_of(dataset: Any, notes: list[str]) -> LazySample:
    dataset, meshes = take_topologies(dataset, notes)
    declared = declared_dimensions(dataset)
    space = {dimension for mesh in meshes for dimension in mesh.locations}
    dataset, axes = along_time(dataset, declared, space)
    if not (declared or meshes):
        taken = {name for name, axis in axes.items() if axis in (TIME, COMPONENT)}
        dataset = along_marked_axes(dataset, taken)
        axes = {name: axes.get(name, name) for name in dataset.dims}
    for name, variable in dataset.variables.items():
        note_units(str(name), variable.attrs.get("units"))
        note_axes(str(name), [axes[own] for own in variable.dims if axes[own] != TIME])
    time = next((name for name, axis in axes.items() if axis == TIME), None)
    texts: dict[str, Any] = {}
    if declared and not meshes:
        sample = _as_declared(dataset, axes, texts)
    else:
        sample = _as_named(dataset, time, meshes, texts)
    if time and "units" in dataset[time].attrs:
        texts["time_units"] = dataset[time].attrs["units"]
    sample.constants |= (constants := constants_of(texts))
    if lost := [name for name in texts if name not in constants]:
        notes.append(not_carried(lost))
    return sample


def _as_declared(dataset: Any, axes: dict[str, str], texts: dict[str, Any]) -> LazySample:
    """Read the variables as named arrays with these axes. `texts` gets all but numbers."""
    bounds = bounds_in(dataset)
    named: dict[str, Any] = {}
    remarks = {}
    for name, array in dataset.variables.items():
        variable = _variable(array, None, [])
        if variable.values.dtype.kind not in "biufc":
            texts[name] = variable.values
            continue
        own = [axes[dimension] for dimension in array.dims]
        if name in bounds:
            own = [axis if axis == TIME else COMPONENT for axis in own]
        # A dimension's coordinates go by the name of its axis.
        axis = axes.get(name, COMPONENT)
        key = name if axis in (COMPONENT, POINT, CELL) or axis in named else axis
        key = name if key in dataset.variables and key not in axes else key
        note_units(key, array.attrs.get("units"))
        named[key], remarks[key] = (tuple(own), variable.values), variable.remarks
    arrays = NamedArrays(named, remarks)
    for grid in arrays.zones[0].grids:
        # A declared name goes before the file's marks.
        grid.directions = {d: own for d, own in directions_in(dataset).items() if axes[d] == d}
    steps = {time: partial(arrays.tree, step) for step, time in enumerate(arrays.times)}
    return LazySample(dict(steps), timed=TIME in axes.values(), constants=arrays.constants)


def _as_named(
    dataset: Any, time: str | None, meshes: list[Topology], texts: dict[str, Any]
) -> LazySample:
    """Put each variable on its mesh, or on a grid of its dimensions. `texts` gets the others."""
    times = dataset[time].values if time else None
    if times is not None:
        checked_times(times, str(time))  # since fields without a step may claim axes of any length
    bounds, directions = bounds_in(dataset), directions_in(dataset)
    grids: dict[frozenset[str], Grid] = {}
    others: dict[str, GridVariable] = {}
    # The largest variable gives the main zone its axes.
    for name, array in sorted(dataset.variables.items(), key=lambda item: -item[1].size):
        space = [d for d in array.dims if d != time and not is_component(dataset, d)]
        if array.dtype.kind not in "biufc":
            texts[name] = array.values
            continue
        is_plain = not (meshes and array.values.dtype.hasobject)
        if (is_plain and _put_on_mesh(meshes, dataset, name, time)) or name in dataset.dims:
            continue
        key, grid = frozenset(space), None
        if 1 <= len(space) <= 3 and name not in bounds:
            grid = grids.get(key) or Grid(
                {d: dataset[d].values for d in space},
                name="_".join(space) if grids or meshes else "Zone",
                directions=directions,
            )
        variable = _variable(array, time, list(grid.axes) if grid else [])
        # Until they are read, lists of varying length have the dtype of their items.
        if variable.values.dtype.hasobject:
            texts[name] = variable.values
        elif grid:
            grids.setdefault(key, grid).fields[name] = variable
        else:
            others[name] = variable
    for name in dataset.coords:
        on_a_grid = any(name in grid.axes for grid in grids.values())
        on_a_grid |= any(name in mesh.locations for mesh in meshes)
        if name in dataset.dims and name != time and not on_a_grid and name not in texts:
            others[name] = _variable(dataset[name].variable, None, [])
    return gridded_sample(times, list(grids.values()), others, [mesh.mesh for mesh in meshes])


def _put_on_mesh(meshes: list[Topology], dataset: Any, name: str, time: str | None) -> bool:
    """Make a variable a field of the meshes whose nodes or cells it follows, if there are any."""
    array = dataset.variables[name]
    following = [
        (mesh, own) for mesh in meshes if len(own := mesh.locations.keys() & array.dims) == 1
    ]
    for mesh, (dimension,) in following:
        variable = _variable(array, time, [dimension])
        others = [own for own in array.dims if own not in (time, dimension)]
        # Two or three layers must not pass for the components of a vector.
        if len(others) == 1 and not is_component(dataset, others[0]):
            layers = (f"{others[0]}_{number}" for number in range(array.sizes[others[0]]))
            variable.remarks[COMPONENT_NAMES] = "\n".join(layers)
        mesh.fields[name] = mesh.locations[dimension], variable
    return bool(following)


def _variable(array: Any, time: str | None, space: list[str]) -> GridVariable:
    timed = time in array.dims
    values = array.transpose(*([time, *space] if timed else space), ...).values
    remarks = {"Units": "units", "LongName": "long_name"}
    return GridVariable(values, timed, {k: str(array.attrs.get(v, "")) for k, v in remarks.items()})
