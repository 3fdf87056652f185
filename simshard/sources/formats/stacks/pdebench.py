"""Reads the samples of PDEBench's files, which lie along the first axis or in a group each."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import h5py
import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.grids import Grid, GridVariable
from simshard.model.tree import Array
from simshard.sources.formats.grids import gridded_sample
from simshard.sources.formats.hdf5 import checked_shape, values_of
from simshard.sources.formats.lazy_sample import LazySample
from simshard.sources.formats.nested_arrays import constants_of
from simshard.sources.formats.stacks.stack import Stack, numbered

# The files of incompressible flow have no coordinates, and a `t` for each sample.
_INCOMPRESSIBLE = {"velocity", "particles", "force", "t"}


def has_sample_axis(file: h5py.File) -> bool:
    """Return whether an HDF5 file is one of PDEBench's with the samples along an axis."""
    if "x-coordinate" in file:
        return any(dataset.ndim > 1 for dataset in _fields(file).values())
    return len(file) == len(_INCOMPRESSIBLE) and set(file) == _INCOMPRESSIBLE


def is_seed(group: Any) -> bool:
    """Return whether an HDF5 object is a group with one sample of PDEBench."""
    return isinstance(group, h5py.Group) and "data" in group and "grid/x" in group


def _fields(group: h5py.Group) -> dict[str, h5py.Dataset]:
    datasets = {name: item for name, item in group.items() if isinstance(item, h5py.Dataset)}
    return {n: field for n, field in datasets.items() if n != "t" and not n.endswith("-coordinate")}


def axis_stack(file: h5py.File) -> Stack:
    """Return the samples along the first axis of the file's fields."""
    fields = _fields(file)
    axes = {n: values_of(file[f"{n}-coordinate"]) for n in "xyz" if f"{n}-coordinate" in file}
    if not axes:
        axes = dict(zip("xy", map(np.arange, fields["force"].shape[1:3]), strict=True))
    largest = max(fields.values(), key=lambda dataset: dataset.ndim)
    times = file.get("t-coordinate")
    # The test problems, such as the shock tubes, are one trajectory without a sample axis.
    is_single = (
        times is not None and largest.ndim == len(axes) + 1 and len(times) - len(largest) in (0, 1)
    )
    if not is_single and (
        lengths := {field.shape[:1] for field in fields.values() if field.ndim > 1}
    ) != {largest.shape[:1]}:
        raise SampleError(f"its fields hold different numbers of samples: {sorted(lengths)}")

    def read(member: str, notes: list[str]) -> LazySample:
        index = () if is_single else int(member)
        arrays = {
            name: values_of(field, index if field.shape[:1] == largest.shape[:1] else ())
            for name, field in fields.items()
        }
        if "t" in file:
            own = values_of(file["t"], index)
        else:
            own = None if times is None else values_of(times)
        return _sample(arrays, axes, own, file.attrs, notes)

    return Stack(numbered(1 if is_single else checked_shape(largest)[0]), read)


def seed_stack(file: h5py.File, members: list[str]) -> Stack:
    """Return the samples in the groups `members`."""
    return Stack(members, partial(_seed, file))


def _seed(file: h5py.File, member: str, notes: list[str]) -> LazySample:
    if not is_seed(group := file[member]):
        raise SampleError(f'its group "{member}" lacks data or grid/x, which the others have')
    grid = group["grid"]
    arrays = {name: values_of(dataset) for name, dataset in _fields(group).items()}
    axes = {name: values_of(grid[name]) for name in "xyz" if name in grid}
    times = values_of(grid["t"]) if "t" in grid else None
    return _sample(arrays, axes, times, {**file.attrs, **group.attrs}, notes)


def _sample(
    arrays: dict[str, Array],
    axes: dict[str, Array],
    times: Array | None,
    attributes: Mapping[str, Any],
    notes: list[str],
) -> LazySample:
    """Place one sample's arrays, whose shapes are (time, space, variable) or a part of that."""
    grid, others, rank = Grid(axes), {}, len(axes)
    for name, values in arrays.items():
        if values.shape[1 : rank + 1] == grid.shape:
            # A steady problem, such as Darcy flow, has an axis of one step.
            grid.fields[name] = (
                GridVariable(values, True) if values[1:].size else GridVariable(values[0], False)
            )
        elif values.ndim >= rank and values.size > 1:
            grid.fields[name] = GridVariable(values, False)
        else:
            others[name] = GridVariable(values, False)
    steps = max((len(field.values) for field in grid.fields.values() if field.timed), default=0)
    # The times often go on for one step after the fields.
    if steps and times is not None and len(times) - steps not in (0, 1):
        raise SampleError(
            f"its fields have {steps:,} time steps, but there are {len(times):,} times"
        )
    if steps and times is None:
        notes.append(f"It has no times for its {steps} steps, so they are numbered from 0.")
        times = np.arange(steps)
    sample = gridded_sample(times[:steps] if steps and times is not None else None, [grid], others)
    sample.constants |= constants_of(attributes)
    return sample
