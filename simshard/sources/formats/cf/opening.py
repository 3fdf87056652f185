"""Opens netCDF files and Zarr stores with xarray, and leaves their values as they are stored."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from simshard.sources.formats.cf.chunks import check_unwritten_size, stored_in_hdf5
from simshard.sources.formats.cf.coordinates import text_of
from simshard.sources.formats.cf.values import PREFILLED, STORED
from simshard.sources.formats.damage import reporting_damage
from simshard.sources.formats.exodus.netcdf import NetCdf
from simshard.sources.formats.extras import import_extra
from simshard.sources.formats.lazy_sample import NameNote
from simshard.sources.formats.nested_arrays import not_carried
from simshard.sources.formats.zarr_store import ZarrStore

# In a dataset's `encoding`: the notes for each sample that is read from it.
NOTES = "simshard_notes"
_UNDECODED = ("mask_and_scale", "decode_times", "decode_timedelta", "decode_coords", "cache")


@contextmanager
def open_groups(path: Path) -> Iterator[dict[str, Any]]:
    """Yield an xarray dataset for each group, by path. No values are read yet."""
    xarray = import_extra("xarray", "zarr" if path.is_dir() else "netcdf", path)
    with reporting_damage(path.name, RuntimeError, OSError):
        groups, notes = (_open_zarr if path.is_dir() else _open_netcdf)(xarray, path)
        try:
            labelled = {name: _with_coordinates(dataset) for name, dataset in groups.items()}
            for dataset in labelled.values():
                dataset.encoding[NOTES] = notes
            yield labelled
        finally:
            for dataset in groups.values():
                dataset.close()


def _open_netcdf(xarray: Any, path: Path) -> tuple[dict[str, Any], list[str]]:
    library = import_extra("netCDF4", "netcdf", path)
    if h5py.is_hdf5(path):
        stored = stored_in_hdf5(path)
    else:
        stored = {}
        NetCdf(path)  # refuses a file that is cut short, in which the library would read zeros
    try:
        groups, notes = _open(xarray, path, engine="netcdf4")
    except ValueError:
        with library.Dataset(path.absolute()) as file:
            if not (odd := list(_scalars_named_like_dimensions(file))):
                raise
        groups, notes = _open(xarray, path, engine="netcdf4", drop_variables=odd)
        notes += [
            NameNote(f'Left out, being one value with a dimension\'s name: "{n}".') for n in odd
        ]
    claims = {}
    for name, variable in _variables(groups):
        variable.encoding[PREFILLED] = True
        if name in stored and (count := stored[name].count_missing(variable.shape)):
            variable.encoding[STORED] = variable.dims, stored[name]
            claims[name] = count, variable.dtype.itemsize
    check_unwritten_size(path, claims)
    return groups, notes


def _open_zarr(xarray: Any, path: Path) -> tuple[dict[str, Any], list[str]]:
    store = ZarrStore(path)
    unwritten, advice = store.unwritten()
    groups, notes = _open(xarray, path, engine="zarr", consolidated=False)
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
    return groups, [*notes, *advice]


def _open(xarray: Any, path: Path, **options: Any) -> tuple[dict[str, Any], list[str]]:
    """Return the groups, and a note for the variables that the library passes over."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        groups = xarray.open_groups(path.absolute(), **dict.fromkeys(_UNDECODED, False), **options)
    skipped = re.findall(
        r"variable '(.+)' has unsupported", "\n".join(str(w.message) for w in caught)
    )
    notes: list[str] = [not_carried(skipped)] if skipped else []
    return {name.strip("/"): dataset for name, dataset in groups.items()}, notes


def _variables(groups: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for group, dataset in groups.items():
        for name, variable in dataset.variables.items():
            yield f"{group}/{name}".lstrip("/"), variable


def _scalars_named_like_dimensions(group: Any) -> Iterator[str]:
    """Yield the variables that netCDF allows and xarray does not."""
    dimensions = {name for own in group.variables.values() for name in own.dimensions}
    yield from (
        name for name, own in group.variables.items() if name in dimensions and not own.ndim
    )
    for inner in group.groups.values():
        yield from _scalars_named_like_dimensions(inner)


def _with_coordinates(dataset: Any) -> Any:
    """Return a dataset with all that `coordinates` attributes name as its coordinates."""
    holders = [dataset, *dataset.variables.values()]
    names = {name for holder in holders for name in text_of(holder, "coordinates").split()}
    dataset.attrs.pop("coordinates", None)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Duplicate dimension names")
        return dataset.set_coords(names & dataset.variables.keys())
