"""Reads netCDF files and Zarr stores through xarray, by the names of their dimensions."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.grids import Grid, GridVariable
from simshard.model.meshes.named_arrays import NamedArrays
from simshard.model.noted_units import note_axes, note_units
from simshard.model.schema import CELL, COMPONENT, POINT, TIME
from simshard.model.tree import Array
from simshard.sources.formats.damage import reporting_damage
from simshard.sources.formats.dimensions import (
    TIME_NAMES,
    along_its_times,
    axes_of_dimensions,
    declared_dimensions,
    is_component,
    time_dimensions,
)
from simshard.sources.formats.exodus.netcdf import UNWRITTEN, NetCdf
from simshard.sources.formats.extras import import_extra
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


@contextmanager
def open_groups(path: Path) -> Iterator[dict[str, Any]]:
    """Yield an xarray dataset for each group, by path. No values are read yet."""
    options: dict[str, Any]
    if path.is_dir():
        xarray = import_extra("xarray", "zarr", path)
        options = {"engine": "zarr", "consolidated": False}
    else:
        xarray = import_extra("xarray", "netcdf", path)
        import_extra("netCDF4", "netcdf", path)
        NetCdf(path)  # refuses a file that is cut short, in which the library would read zeros
        options = {"engine": "netcdf4"}
    with reporting_damage(path.name, RuntimeError, OSError):
        groups = xarray.open_groups(
            path.absolute(), decode_times=False, decode_timedelta=False, cache=False, **options
        )
        try:
            yield {name.strip("/"): dataset for name, dataset in groups.items()}
        finally:
            for dataset in groups.values():
                dataset.close()


def sample_of_groups(groups: dict[str, Any], path: Path, notes: list[str]) -> LazySample:
    """Read xarray datasets, given by the names of their groups, as one sample."""
    filled = {name: dataset for name, dataset in groups.items() if dataset.data_vars}
    if not filled:
        raise SampleError(f"{path.name} holds no variables")
    # A group may use the coordinates of the file's root.
    root = groups[""].coords if "" in groups else {}
    samples = {
        name.replace("/", "_") or "Zone": _sample_of(
            own.assign_coords({d: root[d] for d in own.dims if d in root and d not in own.coords}),
            notes,
        )
        for name, own in filled.items()
    }
    sample = combined(samples, [])
    for dataset in groups.values():
        # `history` and the like would tell two equal results apart.
        own = {k: v for k, v in dataset.attrs.items() if not TIMESTAMP.search(str(v))}
        sample.constants = constants_of(own) | sample.constants
    return sample


def _sample_of(dataset: Any, notes: list[str]) -> LazySample:
    dataset = _with_members_apart(dataset)
    declared = declared_dimensions(dataset)
    dataset = along_its_times(dataset, declared)
    # A file of one step may have its time as a scalar.
    scalars = [n for n, own in dataset.coords.items() if n.lower() in TIME_NAMES and not own.ndim]
    if scalars and not time_dimensions(dataset) and TIME not in declared.values():
        dataset = dataset.expand_dims(scalars[0])
        axes = axes_of_dimensions(dataset, declared | {scalars[0]: TIME})
    else:
        axes = axes_of_dimensions(dataset, declared)
    for name, variable in dataset.variables.items():
        note_units(str(name), variable.attrs.get("units"))
        note_axes(str(name), [axes[own] for own in variable.dims if axes[own] != TIME])
    time = next((name for name, axis in axes.items() if axis == TIME), None)
    texts: dict[str, Any] = {}
    sample = _as_declared(dataset, axes, texts) if declared else _as_named(dataset, time, texts)
    if time and "units" in dataset[time].attrs:
        texts["time_units"] = dataset[time].attrs["units"]
    sample.constants |= (constants := constants_of(texts))
    if lost := [name for name in texts if name not in constants]:
        notes.append(not_carried(lost))
    return sample


def _as_declared(dataset: Any, axes: dict[str, str], texts: dict[str, Any]) -> LazySample:
    """Read the variables as named arrays with these axes. `texts` gets all but numbers."""
    bounds = {variable.attrs.get("bounds") for variable in dataset.variables.values()}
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
    steps = {time: partial(arrays.tree, step) for step, time in enumerate(arrays.times)}
    return LazySample(dict(steps), timed=TIME in axes.values(), constants=arrays.constants)


def _as_named(dataset: Any, time: str | None, texts: dict[str, Any]) -> LazySample:
    """Read the variables on a grid for each set of dimensions. `texts` gets the others."""
    bounds = {variable.attrs.get("bounds") for variable in dataset.variables.values()}
    grids: dict[frozenset[str], Grid] = {}
    others: dict[str, GridVariable] = {}
    # The largest variable gives the main zone its axes.
    for name, array in sorted(dataset.variables.items(), key=lambda item: -item[1].size):
        space = [d for d in array.dims if d != time and not is_component(dataset, d)]
        if array.dtype.kind not in "biufc":
            texts[name] = array.values
            continue
        if name in dataset.dims:
            continue
        key, grid = frozenset(space), None
        if 1 <= len(space) <= 3 and name not in bounds:
            grid = grids.get(key) or Grid(
                {d: dataset[d].values for d in space}, name="_".join(space) if grids else "Zone"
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
        if name in dataset.dims and name != time and not on_a_grid and name not in texts:
            others[name] = _variable(dataset[name].variable, None, [])
    return gridded_sample(dataset[time].values if time else None, list(grids.values()), others)


def _with_members_apart(dataset: Any) -> Any:
    """Return the dataset with each member of a compound type as a variable, as in plain HDF5."""
    for name, array in dataset.data_vars.items():
        members = array.dtype.names or ()
        if members and not any(array.dtype[member].shape for member in members):
            values = array.values
            apart = {f"{name}_{key}": (array.dims, values[key], array.attrs) for key in members}
            dataset = dataset.drop_vars(name).assign(apart)
    return dataset


def _variable(array: Any, time: str | None, space: list[str]) -> GridVariable:
    timed = time in array.dims
    axes = [time, *space] if timed else space
    values: Array = array.transpose(*axes, ...).values
    if values.dtype.kind == "f" and (unwritten := values == np.float32(UNWRITTEN)).any():
        values = np.where(unwritten, np.nan, values)
    remarks = {"Units": "units", "LongName": "long_name"}
    return GridVariable(values, timed, {k: str(array.attrs.get(v, "")) for k, v in remarks.items()})
