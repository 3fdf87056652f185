"""The transform `grid`, which resamples the fields on a regular grid."""

import math
from array import array
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from simshard.config.transforms import GridOptions
from simshard.model.errors import SampleError
from simshard.model.meshes.editing import copy_of
from simshard.model.meshes.faces import flat_axis
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.shapes import grid_points
from simshard.model.meshes.zone_view import CELLS, POINTS, ZoneView
from simshard.model.tree import Array, Node, data_array
from simshard.model.vtk.grids import numpy_array, unstructured_grid, vtk_class
from simshard.model.wording import listed
from simshard.sources.formats.grids import Grid
from simshard.transforms.averaging import can_be_averaged
from simshard.transforms.base import (
    BuiltIn,
    add_fields,
    replace_zones,
    with_values,
    without_measures,
)

# Of the mesh's size: how far outside a cell a grid point on the boundary may be rounded.
_TOLERANCE = 1e-6


class _Found(NamedTuple):
    """Where some of the grid's points lie in one zone."""

    rows: Array  # those points
    cells: Array  # for each, the cell that holds it
    points: Ragged  # for each, that cell's points
    weights: Array  # for each of those, its share in the value


class _Resampler(NamedTuple):
    node: Node  # the grid's zone, with only its mask
    found: list[_Found]  # by zone


class Resample(BuiltIn):
    """Replaces the zones of the highest dimension by one structured zone. The others stay."""

    def __init__(self, options: GridOptions, notes: list[str]) -> None:
        super().__init__(notes)
        self._shape = options.shape
        # Those of the first step if none are given, so that the grid stays while the mesh moves.
        self._bounds = np.reshape(options.bounds, (-1, 2)) if options.bounds else None

    def change(self, tree: Node, time: float, zones: list[ZoneView]) -> None:
        highest = max(zone.dimension for zone in zones)
        zones = [zone for zone in zones if zone.dimension == highest]
        if not highest:
            raise SampleError("it has no cells to resample")
        node, found = self.once("", zones, partial(self._resampler, zones))
        view = ZoneView("", copy_of(node))
        add_fields(view, POINTS, self._fields(zones, found, view.num_points))
        replace_zones(tree, time, zones, [(len(self._shape), len(self._shape), view.node)])

    def _resampler(self, zones: list[ZoneView]) -> _Resampler:
        low = np.min([zone.points.min(axis=0) for zone in zones], axis=0).astype(np.float64)
        high = np.max([zone.points.max(axis=0) for zone in zones], axis=0).astype(np.float64)
        axes = self._axes(zones)
        if self._bounds is None:
            self._bounds = np.column_stack([low, high])[axes]
        lines = [np.linspace(a, b, n) for (a, b), n in zip(self._bounds, self._shape, strict=True)]
        points = np.tile((low + high) / 2, (math.prod(self._shape), 1))
        points[:, axes] = grid_points(lines)

        tolerance = _TOLERANCE * float(np.linalg.norm(high - low))
        mask, found = np.zeros(len(points), bool), []
        for zone in zones:
            found.append(_locate(zone, points, np.flatnonzero(~mask), tolerance))
            mask[found[-1].rows] = True
        if not mask.any():
            extent = listed(f"{a:g} to {b:g}" for a, b in zip(low[axes], high[axes], strict=True))
            raise SampleError(f"no point of the grid lies in the mesh, which goes from {extent}")
        dtype = np.result_type(*(zone.float_dtype for zone in zones))
        named = {"xyz"[axis]: line.astype(dtype) for axis, line in zip(axes, lines, strict=True)}
        view = ZoneView("", Grid(named).zone(0))
        add_fields(view, POINTS, [data_array("mask", mask)])
        return _Resampler(view.node, found)

    def _axes(self, zones: list[ZoneView]) -> list[int]:
        """Return the mesh's axes along which the grid extends."""
        zone, rank = zones[0], len(self._shape)
        flat = flat_axis(zone)
        if zone.dimension == 3 and rank > 1:
            if rank == 2:
                self.note("grid has two axes, so it cuts the mesh in the middle of its z range.")
            return list(range(rank))
        if zone.dimension == rank == 2 and flat is not None:
            return [axis for axis in range(3) if axis != flat]
        if zone.dimension == rank == zone.space:
            return list(range(rank))
        kind = "a curved surface" if zone.dimension == 2 and flat is None else f"{zone.dimension}-D"
        raise SampleError(f"its mesh is {kind}, which a grid of {rank} axes cannot resample")

    def _fields(self, zones: list[ZoneView], found: list[_Found], count: int) -> Iterator[Node]:
        resampled = [_resampled(*pair) for pair in zip(zones, found, strict=True)]
        for name in dict.fromkeys(name for own in resampled for name in own):
            having = [
                (own[name], at) for own, at in zip(resampled, found, strict=True) if name in own
            ]
            first = having[0][0]
            dtype = np.result_type(*(node[1] for node, _ in having))
            values = np.zeros((count, *first[1].shape[1:]), dtype)
            for node, at in having:
                values[at.rows] = node[1]
            if sum(len(at.rows) for _, at in having) < sum(len(at.rows) for at in found):
                self.note(f"grid has zeros for {name} in the zones that lack it.")
            yield with_values(first, values)


def _resampled(zone: ZoneView, found: _Found) -> dict[str, Node]:
    """Return each field at the grid's points in a zone. A point field goes before a cell field."""
    fields = {
        name: with_values(node, node[1][found.cells])
        for name, node in without_measures(zone.fields(CELLS)).items()
    }
    for name, node in without_measures(zone.fields(POINTS)).items() if found.rows.size else ():
        values = node[1][found.points.values]
        if can_be_averaged(node):
            values = found.points.sums((values.T * found.weights).T).astype(values.dtype)
        else:
            # A label is that of the nearest point.
            rows = np.repeat(np.arange(len(found.rows)), found.points.sizes)
            values = values[np.lexsort([-found.weights, rows])[found.points.offsets[:-1]]]
        fields[name] = with_values(node, values)
    return fields


def _locate(zone: ZoneView, points: Array, rows: Array, tolerance: float) -> _Found:
    """Find the cell of each of these rows of `points`, and the weights of that cell's points."""
    mesh = unstructured_grid(zone, zone.cells, None)
    locator = vtk_class("vtkCommonDataModel", "vtkStaticCellLocator")()
    locator.SetDataSet(mesh)
    locator.BuildLocator()
    low, high = np.reshape(mesh.GetBounds(), (3, 2)).T
    rows = rows[
        ((points[rows] >= low - tolerance) & (points[rows] <= high + tolerance)).all(axis=1)
    ]

    # VTK's filters do not give their weights, without which each step would search again.
    cell = vtk_class("vtkCommonDataModel", "vtkGenericCell")()
    local, shares = [0.0] * 3, [0.0] * mesh.GetMaxCellSize()
    cells, weights = np.full(len(rows), -1), array("d")
    for index, point in enumerate(np.clip(points[rows], low, high)):
        if (found := locator.FindCell(point, tolerance**2, cell, local, shares)) >= 0:
            cells[index] = found
            weights.extend(shares[: cell.GetNumberOfPoints()])
    rows, cells = rows[cells >= 0], cells[cells >= 0]
    stored = mesh.GetCells()
    of_cells = Ragged(*map(numpy_array, (stored.GetConnectivityArray(), stored.GetOffsetsArray())))
    return _Found(rows, cells, of_cells.take(cells), np.array(weights))
