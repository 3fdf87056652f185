"""Reads the trajectories of a file in the format of The Well."""

from functools import partial
from pathlib import Path

import h5py
import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.grids import Boundary, Grid, GridVariable
from simshard.sources.formats.damage import check_claimed_size
from simshard.sources.formats.grids import gridded_sample
from simshard.sources.formats.hdf5 import values_of
from simshard.sources.formats.lazy_sample import LazySample
from simshard.sources.formats.nested_arrays import constants_of, texts_of
from simshard.sources.formats.stacks.stack import Stack, numbered

# By the order of their tensors.
_FIELD_GROUPS = ("t0_fields", "t1_fields", "t2_fields")
# These describe the file, and not a trajectory.
_FILE_ATTRIBUTES = ("n_trajectories", "n_spatial_dims", "simulation_parameters")


def is_well(file: h5py.File) -> bool:
    """Return whether an HDF5 file has the groups and the count of The Well."""
    return "n_trajectories" in file.attrs and "dimensions" in file and "t0_fields" in file


def well_stack(file: h5py.File) -> Stack:
    """Return the file's trajectories."""
    count = int(file.attrs["n_trajectories"])
    check_claimed_size(Path(file.filename), count, "trajectories")
    return Stack(numbered(count), partial(_trajectory, file))


def _trajectory(file: h5py.File, member: str, notes: list[str]) -> LazySample:
    read = partial(_variable, int(member), int(file.attrs["n_trajectories"]))
    dimensions = file["dimensions"]
    axes = {
        name: read(dimensions[name]).values for name in texts_of(dimensions.attrs["spatial_dims"])
    }
    if any(axis.ndim != 1 for axis in axes.values()) or len(axes) > 3:
        raise SampleError("its grid moves or has more than three axes, which is not read")
    grid = Grid(axes)
    for order, group in enumerate(_FIELD_GROUPS):
        for name, dataset in file.get(group, {}).items():
            varying = dataset.attrs.get("dim_varying", [True] * len(axes))
            grid.fields[name] = _on_grid(read(dataset), grid.shape, list(varying), order)
    for name, group in file.get("boundary_conditions", {}).items():
        own = {key: read(group[key], group) for key in ("mask", "values") if key in group}
        grid.boundaries.append(_boundary(name, group, own, grid))
    scalars = {name: read(dataset) for name, dataset in file.get("scalars", {}).items()}
    times = read(dimensions["time"]).values if "time" in dimensions else None
    sample = gridded_sample(times, [grid], scalars)
    skipped = {*_FILE_ATTRIBUTES, *scalars}
    sample.constants |= constants_of({k: v for k, v in file.attrs.items() if k not in skipped})
    return sample


def _variable(
    index: int, count: int, dataset: h5py.Dataset, group: h5py.Group | None = None
) -> GridVariable:
    """Read one trajectory's share of a dataset. Its attributes, or its `group`'s, name its axes."""
    marks = {**(group.attrs if group else {}), **dataset.attrs}
    by_sample = bool(marks.get("sample_varying"))
    if by_sample and dataset.shape[:1] != (count,):
        raise SampleError(f"{dataset.name} has shape {dataset.shape}, for {count} trajectories")
    values = np.asarray(values_of(dataset, index if by_sample else ()))
    return GridVariable(values, bool(marks.get("time_varying")))


def _on_grid(
    variable: GridVariable, shape: tuple[int, ...], varying: list[bool], order: int
) -> GridVariable:
    """Repeat a field along the axes on which it does not vary. They have size 1, or are absent."""
    values, first = variable.values, int(variable.timed)
    if values.ndim < first + len(shape) + order:
        absent = [first + axis for axis, varies in enumerate(varying) if not varies]
        values = np.expand_dims(values, absent)
    full = list(values.shape)
    for axis, varies in enumerate(varying):
        full[first + axis] = full[first + axis] if varies else shape[axis]
    return variable._replace(values=values if all(varying) else np.broadcast_to(values, full))


def _boundary(name: str, group: h5py.Group, own: dict[str, GridVariable], grid: Grid) -> Boundary:
    (kind,), along = texts_of(group.attrs["bc_type"]), texts_of(group.attrs["associated_dims"])
    mask, first = own["mask"].values, int(own["mask"].timed)
    # The mask has the axes that the condition names, in that order.
    order = [first + along.index(axis) for axis in grid.axes if axis in along]
    absent = [first + index for index, axis in enumerate(grid.axes) if axis not in along]
    mask = np.expand_dims(mask.transpose([*range(first), *order]), absent)
    remarks = {
        "ConditionType": kind,
        "ConditionAxes": "\n".join(along),
        "ConditionFields": "\n".join(texts_of(group.attrs.get("associated_fields", []))),
    }
    cgns_type = "BCWall" if kind.upper() == "WALL" else "BCGeneral"
    return Boundary(name, cgns_type, own["mask"]._replace(values=mask), own.get("values"), remarks)
