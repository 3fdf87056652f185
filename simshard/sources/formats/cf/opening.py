"""Opens netCDF files and Zarr stores with xarray, and leaves their values as they are stored."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py

from simshard.sources.formats.cf.chunks import check_unwritten_size, stored_in_hdf5
from simshard.sources.formats.cf.coordinates import text_of
from simshard.sources.formats.cf.odd_variables import left_out, without_odd_variables
from simshard.sources.formats.cf.values import PREFILLED, STORED
from simshard.sources.formats.damage import reporting_damage
from simshard.sources.formats.exodus.netcdf import NetCdf
from simshard.sources.formats.extras import import_extra
from simshard.sources.formats.nested_arrays import not_carried
from simshard.sources.formats.zarr_store import ZarrStore

# In a dataset's `encoding`: a function of a dimension and an index, which refuses a sample there
# that was never written.
CHECK_SAMPLE = "simshard_check_sample"
_AS_STORED = dict.fromkeys(
    ["mask_and_scale", "decode_times", "decode_timedelta", "decode_coords", "cache"], False
)


@contextmanager
def open_groups(path: Path) -> Iterator[dict[str, Any]]:
    """Yield an xarray dataset for each group, by path. No values are read yet."""
    xarray = import_extra("xarray", "zarr" if path.is_dir() else "netcdf", path)
    with reporting_damage(path.name, RuntimeError, OSError):
        # The libraries warn of odd variables, which notes name instead.
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            opened, notes = (_open_zarr if path.is_dir() else _open_netcdf)(xarray, path)
            warned = "\n".join(str(warning.message) for warning in caught)
            if skipped := re.findall(r"variable '(.+)' has unsupported", warned):
                notes.append(not_carried(list(dict.fromkeys(skipped))))
            groups = {
                name: without_odd_variables(_with_coordinates(dataset), notes)
                for name, dataset in opened.items()
            }
        try:
            yield groups
        finally:
            for dataset in opened.values():
                dataset.close()


def _open_netcdf(xarray: Any, path: Path) -> tuple[dict[str, Any], list[str]]:
    library = import_extra("netCDF4", "netcdf", path)
    if h5py.is_hdf5(path):
        stored = stored_in_hdf5(path)
    else:
        stored = {}
        NetCdf(path)  # refuses a file that is cut short, in which the library would read zeros
    read = partial(xarray.open_groups, path.absolute(), engine="netcdf4", **_AS_STORED)
    odd: list[str] = []
    try:
        opened = read()
    except ValueError:
        with library.Dataset(path.absolute()) as file:
            if not (odd := list(_scalars_named_like_dimensions(file))):
                raise
        opened = read(drop_variables=odd)
    groups = {name.strip("/"): dataset for name, dataset in opened.items()}
    claims = {}
    for name, variable in _variables(groups):
        variable.encoding[PREFILLED] = True
        if name in stored and (count := stored[name].count_missing(variable.shape)):
            variable.encoding[STORED] = variable.dims, stored[name]
            claims[name] = count, variable.dtype.itemsize
    check_unwritten_size(path, claims)
    return groups, [left_out("having one value and the name of a dimension", odd)] if odd else []


def _open_zarr(xarray: Any, path: Path) -> tuple[dict[str, Any], list[str]]:
    store = ZarrStore(path)
    unwritten, advice = store.unwritten()
    odd = store.unlabelled()

    class Labelled(xarray.backends.ZarrStore):  # type: ignore[misc]
        def array_keys(self) -> tuple[str, ...]:
            folder = self.zarr_group.path
            return tuple(k for k in super().array_keys() if f"{folder}/{k}".lstrip("/") not in odd)

    groups = {}
    for group in store.groups:
        backend = Labelled.open_group(path.absolute(), mode="r", group=group, consolidated=False)
        with reporting_damage(path.name, ValueError):  # such as two lengths of one dimension
            groups[group] = xarray.open_dataset(backend, engine="store", **_AS_STORED)
        groups[group].encoding[CHECK_SAMPLE] = store.check_sample
    for name, variable in _variables(groups):
        if name in unwritten:
            variable.encoding[STORED] = variable.dims, unwritten[name]
        # xarray masks the fill value of Zarr 2, which most writers leave at 0.
        array, attrs = store.arrays[name], variable.attrs
        if array.metadata.zarr_format == 2 and not array.fill_value:
            if "_FillValue" in array.attrs:
                attrs["_FillValue"] = array.attrs["_FillValue"]
            elif not (variable.dtype.kind == "u" and "scale_factor" in attrs):
                attrs.pop("_FillValue", None)
    return groups, [left_out("not naming its dimensions", odd), *advice] if odd else advice


def _variables(groups: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for group, dataset in groups.items():
        for name, variable in dataset.variables.items():
            yield f"{group}/{name}".lstrip("/"), variable


def _scalars_named_like_dimensions(group: Any) -> Iterator[str]:
    """Yield the variables that netCDF allows and xarray does not."""
    dimensions = {name for own in group.variables.values() for name in own.dimensions}
    for name in sorted(dimensions & group.variables.keys()):
        own = group.variables[name]
        if not own.ndim or (own.ndim == 1 and own.dtype == "S1" and own.dimensions != (name,)):
            yield name
    for inner in group.groups.values():
        yield from _scalars_named_like_dimensions(inner)


def _with_coordinates(dataset: Any) -> Any:
    """Return a dataset with all that `coordinates` attributes name as its coordinates."""
    holders = [dataset, *dataset.variables.values()]
    names = {name for holder in holders for name in text_of(holder, "coordinates").split()}
    dataset.attrs.pop("coordinates", None)
    return dataset.set_coords(names & dataset.variables.keys())
