"""Reads netCDF files and Zarr stores through xarray, by the names of their dimensions."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.grids import Grid, GridVariable
from simshard.model.tree import Array
from simshard.sources.formats.damage import reporting_damage
from simshard.sources.formats.exodus.netcdf import UNWRITTEN, NetCdf
from simshard.sources.formats.extras import import_extra
from simshard.sources.formats.grids import gridded_sample
from simshard.sources.formats.lazy_sample import TIMESTAMP, LazySample
from simshard.sources.formats.nested_arrays import constants_of, not_carried
from simshard.sources.formats.zarr_store import unlabelled_arrays
from simshard.sources.results.combine import combined

_TIMES = ("time", "t", "times", "valid_time")
_STEPS = ("step", "steps", "timestep", "time_step", "lead_time", "forecast_period", "frame")
_COMPONENTS = ("component", "components", "comp", "channel", "channels", "variable", "var", "field")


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


def time_dimension(dataset: Any) -> str | None:
    """Return the dimension that is time, by its name or by the marks of the CF conventions."""
    for name in dataset.dims:
        marks = dataset[name].attrs
        is_marked = marks.get("axis") == "T" or " since " in str(marks.get("units"))
        if is_marked or name.lower() in _TIMES:
            return str(name)
    return next((str(name) for name in dataset.dims if name.lower() in _STEPS), None)


def _sample_of(dataset: Any, notes: list[str]) -> LazySample:
    dataset = _with_members_apart(dataset)
    # A file of one step may have its time as a scalar.
    scalars = [n for n, coord in dataset.coords.items() if n.lower() in _TIMES and not coord.ndim]
    if scalars and not time_dimension(dataset):
        dataset = dataset.expand_dims(scalars[0])
    time = time_dimension(dataset)
    bounds = {variable.attrs.get("bounds") for variable in dataset.variables.values()}
    grids: dict[frozenset[str], Grid] = {}
    others: dict[str, GridVariable] = {}
    texts: dict[str, Any] = {}
    # The largest variable gives the main zone its axes.
    for name, array in sorted(dataset.variables.items(), key=lambda item: -item[1].size):
        space = [d for d in array.dims if d != time and not _is_component(dataset, d)]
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
    if time and "units" in dataset[time].attrs:
        texts["time_units"] = dataset[time].attrs["units"]
    sample = gridded_sample(dataset[time].values if time else None, list(grids.values()), others)
    sample.constants |= (constants := constants_of(texts))
    if lost := [name for name in texts if name not in constants]:
        notes.append(not_carried(lost))
    return sample


def _with_members_apart(dataset: Any) -> Any:
    """Return the dataset with each member of a compound type as a variable, as in plain HDF5."""
    for name, array in dataset.data_vars.items():
        members = array.dtype.names or ()
        if members and not any(array.dtype[member].shape for member in members):
            values = array.values
            apart = {f"{name}_{key}": (array.dims, values[key], array.attrs) for key in members}
            dataset = dataset.drop_vars(name).assign(apart)
    return dataset


def _is_component(dataset: Any, dimension: str) -> bool:
    return dimension.lower() in _COMPONENTS or dataset[dimension].dtype.kind not in "iuf"


def _variable(array: Any, time: str | None, space: list[str]) -> GridVariable:
    timed = time in array.dims
    axes = [time, *space] if timed else space
    values: Array = array.transpose(*axes, ...).values
    if values.dtype.kind == "f" and (unwritten := values == np.float32(UNWRITTEN)).any():
        values = np.where(unwritten, np.nan, values)
    remarks = {"Units": "units", "LongName": "long_name"}
    return GridVariable(values, timed, {k: str(array.attrs.get(v, "")) for k, v in remarks.items()})
