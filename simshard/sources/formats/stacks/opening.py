"""Opens a file as a stack by the setting `samples`, and finds out which setting a file needs."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeAlias

import h5py

from simshard.config.sources import Samples
from simshard.model.errors import SampleError
from simshard.sources.formats.cf.opening import open_groups
from simshard.sources.formats.damage import reporting_damage
from simshard.sources.formats.detect import (
    HDF5,
    MATLAB,
    MATLAB_7_3,
    NETCDF,
    NETCDF_4,
    NPY,
    NPZ,
    ZARR,
    format_of,
)
from simshard.sources.formats.hdf5 import arrays_below, open_hdf5
from simshard.sources.formats.matlab import open_matlab
from simshard.sources.formats.nested_arrays import ArrayFile
from simshard.sources.formats.numpy_files import ZIP_ERRORS
from simshard.sources.formats.stacks import by_group, npy_slices, pdebench, well
from simshard.sources.formats.stacks.along_axis import array_stack, guess_axis
from simshard.sources.formats.stacks.by_dimension import guess_dimension, labelled_stack
from simshard.sources.formats.stacks.stack import Guess, Stack
from simshard.sources.formats.zarr_store import unlabelled_arrays

STACKABLE = [kind.name for kind in (HDF5, MATLAB, MATLAB_7_3, NETCDF, NETCDF_4, NPY, NPZ, ZARR)]
# An HDF5 file, plain arrays, or xarray's datasets by group.
_OpenFile: TypeAlias = h5py.File | ArrayFile | dict[str, object]


@contextmanager
def open_stack(paths: list[Path], rule: Samples) -> Iterator[Stack]:
    """Yield the samples of one file, or of several `.npy` files that belong together."""
    with _opened(paths) as file:
        if isinstance(file, dict):
            yield labelled_stack(file, rule, paths[0])
        elif not isinstance(file, ArrayFile):
            yield _hdf5_stack(file, rule, paths[0])
        elif rule.axis is None:
            yield by_group.array_group_stack(file, str(rule.groups))
        else:
            yield array_stack(file, rule.axis)


def guess_samples(paths: list[Path], min_axes: int = 3) -> Guess | None:
    """Return the samples that a file seems to hold, from its names and shapes alone.

    Plain arrays of fewer than `min_axes` axes count as one sample.
    """
    with _opened(paths) as file:
        if isinstance(file, dict):
            return guess_dimension(file)
        if isinstance(file, ArrayFile):
            groups = {names[0] for names in file.arrays if names[1:]}
            return by_group.guess_groups(groups) or guess_axis(file, min_axes)
        return (
            _known_layout(file)
            or by_group.guess_groups(by_group.hdf5_groups(file, 0))
            or guess_axis(arrays_below({(): file}, paths[0]), min_axes)
        )


@contextmanager
def _opened(paths: list[Path]) -> Iterator[_OpenFile]:
    path, kind = paths[0], format_of(paths[0])
    with reporting_damage(path.name, *ZIP_ERRORS), ExitStack() as opened:
        if kind is NPY:
            yield npy_slices.open_npy(paths, opened)
        elif kind is NPZ:
            yield npy_slices.open_npz(path, opened)
        elif kind is MATLAB:
            yield opened.enter_context(open_matlab(path))
        elif kind is ZARR and (plain := unlabelled_arrays(path)):
            yield plain
        elif kind in (NETCDF, ZARR):
            yield opened.enter_context(open_groups(path))
        else:
            yield opened.enter_context(open_hdf5(path))


def _known_layout(file: h5py.File) -> Guess | None:
    if well.is_well(file):
        return Guess(Samples(axis=0), len(well.well_stack(file).members), "The Well")
    if pdebench.has_sample_axis(file):
        return Guess(Samples(axis=0), len(pdebench.axis_stack(file).members), "PDEBench")
    if pdebench.is_seed(next(iter(file.values()), None)):
        return Guess(Samples(groups="*"), len(by_group.hdf5_groups(file, 0)), "PDEBench")
    return None


def _hdf5_stack(file: h5py.File, rule: Samples, path: Path) -> Stack:
    known = _known_layout(file)
    if known and rule.axis != known.rule.axis:
        raise SampleError(f"{path.name} is a file of {known.known_as}, and needs {known.setting}")
    if rule.axis is None:
        groups = by_group.hdf5_groups(file, str(rule.groups).count("/"))
        members = by_group.matching_groups(groups, str(rule.groups), path.name)
        return (
            pdebench.seed_stack(file, members)
            if known
            else by_group.hdf5_stack(file, members, path)
        )
    if known:
        return well.well_stack(file) if well.is_well(file) else pdebench.axis_stack(file)
    return array_stack(arrays_below({(): file}, path), rule.axis)
