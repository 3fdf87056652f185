"""Checks that a mesh's fields and indices fit it, for every format."""

import math
from collections.abc import Sequence

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.mesh import Fields, Mesh
from simshard.model.meshes.ragged import Ragged
from simshard.model.tree import Array

# Its points and cells take about a gigabyte.
_MAX_BARE_POINTS = 10_000_000


class SizeError(SampleError):
    """An array contradicts its mesh. The message does not name the file."""


def check_sizes(mesh: Mesh) -> None:
    """Raise `SizeError` unless each field has a row for each place, and each index a target.

    No field is loaded, and cells that steps share are gone through once.
    """
    cells, num_points = mesh.cells, len(mesh.points)
    zone = "" if mesh.name == "Zone" else f' in "{mesh.name}"'
    named_points, named_faces = cells.extremes
    check_indices(named_points, num_points, f"its cells{zone}", "points")
    num_faces = len(cells.faces.offsets) - 1 if cells.faces else 0
    check_indices(named_faces, num_faces, f"its polyhedra{zone}", "faces")
    check_rows(mesh.point_fields, num_points, f"points{zone}")
    for name, value in mesh.cell_fields.items():
        # Values for cells of lower dimensions may be there even if they are not used.
        least = cells.count if mesh.fields_on_all_cells else cells.count_of_highest
        if not (value.ndim and least <= len(value) <= cells.count):
            check_rows({name: value}, least, f"cells{zone}")
    for region in mesh.regions:
        count, unit = (num_points, "points") if region.of_points else (cells.count, "cells")
        check_indices(region.members, count, f'the members of "{region.name}"{zone}', unit)
        check_rows(region.fields, len(region.members), f'members of "{region.name}"{zone}')
    if faces := mesh.internal_faces:
        for side in (faces.owner, faces.neighbour):
            check_indices(side, cells.count, f"its inner faces{zone}", "cells")
        check_rows(faces.fields, len(faces.owner), f"inner faces{zone}")


def check_rows(fields: Fields, count: int, unit: str) -> None:
    """Raise `SizeError` unless each field has `count` rows. `unit` is a word like "points"."""
    for name, value in fields.items():
        if (rows := len(value) if value.ndim else 1) != count:
            raise SizeError(f'"{name}" has {rows:,} values for {count:,} {unit}')


def check_indices(indices: Array, count: int, what: str, unit: str) -> None:
    """Raise `SizeError` unless the indices are among `count` places, counted from 0.

    `what` is like "its cells", and `unit` like "points".
    """
    if not np.size(indices):
        return
    low, high = np.min(indices), np.max(indices)
    if not 0 <= low <= high < count:
        there = f"they go from 0 to {count - 1:,}" if count else "it has none"
        raise SizeError(f"{what} name {unit} {low:,} to {high:,}, but {there}")


def check_grid(shape: Sequence[int], num_points: int) -> None:
    """Raise `SizeError` unless a grid that has `shape` points along its axes has `num_points`."""
    if math.prod(shape) != num_points:
        raise SizeError(f"it has {num_points:,} points for a grid of shape {list(shape)}")


def check_bare_grid(num_points: int) -> None:
    """Raise `SizeError` for a large grid that lists no points and has no fields.

    Such a grid costs its file nothing, so no array can show that its size is false.
    """
    if num_points > _MAX_BARE_POINTS:
        raise SizeError(
            f"it claims a grid of {num_points:,} points, and has no values on it. A grid without "
            f"fields may have {_MAX_BARE_POINTS:,} points"
        )


def check_offsets(rows: Ragged, what: str) -> None:
    """Raise `SizeError` unless the offsets of `what`, such as "its cells", divide their values."""
    values, offsets = rows
    if offsets[0] or offsets[-1] != values.size or (offsets[1:] < offsets[:-1]).any():
        raise SizeError(
            f"the offsets of {what} go from {offsets[0]:,} to {offsets[-1]:,}, and should rise "
            f"from 0 to {values.size:,}"
        )
