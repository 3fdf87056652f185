"""Builds VTK's meshes from a zone's points and elements."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from simshard.model.meshes.cells import POLYGONS, POLYHEDRA, CellBlock
from simshard.model.meshes.elements import VTK_ORDER, nodes_of, shape_of
from simshard.model.meshes.measures import outward_faces
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.zone_view import ZoneView, in_chunks
from simshard.model.tree import Array
from simshard.model.vtk.library import vtk_module

_CELL_TYPES = {
    "NODE": 1,
    "BAR_2": 3,
    "BAR_3": 21,
    "TRI_3": 5,
    "TRI_6": 22,
    "QUAD_4": 9,
    "QUAD_8": 23,
    "QUAD_9": 28,
    POLYGONS: 7,
    "TETRA_4": 10,
    "TETRA_10": 24,
    "PYRA_5": 14,
    "PYRA_13": 27,
    "PENTA_6": 13,
    "PENTA_15": 26,
    "PENTA_18": 32,
    "HEXA_8": 12,
    "HEXA_20": 25,
    "HEXA_27": 29,
    POLYHEDRA: 42,
}


def vtk_class(module: str, name: str) -> Any:
    """Return one of VTK's classes, or raise `UsageError` if VTK is not installed."""
    return getattr(vtk_module(module, "This"), name)


def vtk_array(values: Array, name: str = "") -> Any:
    """Return a copy of numbers as one of VTK's arrays, with all later axes as its components."""
    dtype = np.dtype(np.uint8) if values.dtype.kind == "b" else values.dtype
    if dtype.kind == "f":
        dtype = np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    rows = np.ascontiguousarray(values.reshape(len(values), -1), dtype.newbyteorder("="))
    array = vtk_class("util.numpy_support", "numpy_to_vtk")(rows, deep=True)
    array.SetName(name)
    return array


def numpy_array(array: Any) -> Array:
    """Return a copy of one of VTK's arrays."""
    return np.array(vtk_class("util.numpy_support", "vtk_to_numpy")(array))


def vtk_points(points: Array) -> Any:
    """Return (points, 3) coordinates as `vtkPoints`."""
    made = vtk_class("vtkCommonCore", "vtkPoints")()
    made.SetData(vtk_array(points, "Points"))
    return made


def cell_array(rows: Ragged) -> Any:
    """Return rows of indices as a `vtkCellArray`."""
    to_ids = vtk_class("util.numpy_support", "numpy_to_vtkIdTypeArray")
    made = vtk_class("vtkCommonDataModel", "vtkCellArray")()
    made.SetData(
        *(to_ids(array.astype(np.int64), deep=True) for array in (rows.offsets, rows.values))
    )
    return made


def unstructured_grid(zone: ZoneView, blocks: Sequence[CellBlock], points: Array | None) -> Any:
    """Return some of a zone's elements as a `vtkUnstructuredGrid`, in the order of their ids.

    `points` are the indices, in order, of the points that the grid is to have. None is all.
    """
    chunks = list(in_chunks(blocks))
    order = np.argsort(np.concatenate([chunk.ids for chunk in chunks]), kind="stable")

    def renumbered(rows: Ragged) -> Ragged:
        return (
            rows if points is None else Ragged(np.searchsorted(points, rows.values), rows.offsets)
        )

    types, rows = zip(*(_cells(zone, chunk) for chunk in chunks), strict=True)
    cell_types = vtk_array(np.concatenate(types)[order])
    cells = cell_array(renumbered(Ragged.joined(rows).take(order)))
    grid = vtk_class("vtkCommonDataModel", "vtkUnstructuredGrid")()
    grid.SetPoints(vtk_points(zone.points if points is None else zone.points[points]))
    if not (polyhedra := [chunk for chunk in chunks if chunk.element == POLYHEDRA]):
        grid.SetCells(cell_types, cells)
        return grid
    faces = Ragged.joined([outward_faces(zone, chunk) for chunk in polyhedra])
    counts = np.concatenate([chunk.rows.sizes * (chunk.element == POLYHEDRA) for chunk in chunks])
    faces_of_cells = Ragged.of(np.arange(counts.sum()), counts).take(order)
    grid.SetPolyhedralCells(
        cell_types, cells, cell_array(faces_of_cells), cell_array(renumbered(faces))
    )
    return grid


def _cells(zone: ZoneView, chunk: CellBlock) -> tuple[Array, Ragged]:
    """Return VTK's type of each cell in a chunk, and its points in VTK's order."""
    # VTK has no pyramid with a node in the middle of its base alone.
    element = "PYRA_13" if chunk.element == "PYRA_14" else chunk.element
    types = np.full(len(chunk.ids), _CELL_TYPES[element], np.uint8)
    if element in (POLYGONS, POLYHEDRA, "NODE"):
        return types, zone.points_of_cells(chunk)
    shape, size = shape_of(element), int(element.rpartition("_")[2])
    columns = [nodes_of(shape).index(node) for node in nodes_of(shape, VTK_ORDER)[:size]]
    return types, Ragged.of_table(chunk.values[:, columns])
