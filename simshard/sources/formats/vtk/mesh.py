"""Converts VTK's datasets to meshes."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.cells import Cells
from simshard.model.meshes.mesh import COMPONENT_NAMES, Fields, Mesh
from simshard.model.meshes.pieces import without_ghosts
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.shapes import grid_cells, grid_points, image_points, narrowed
from simshard.model.meshes.sizes import check_bare_grid, check_grid, check_offsets, check_rows
from simshard.model.tree import Array, as_characters
from simshard.sources.formats.vtk.cells import cells_of
from simshard.sources.formats.vtk.parts import NamedMesh, joined_pieces, numbered_components

_HEXAHEDRON = 12


def parts_of_object(data: Any, name: str, notes: list[str]) -> Iterator[NamedMesh]:
    """Yield the mesh of a data object, or those of its blocks. Partitions are joined."""
    if data.IsA("vtkMultiBlockDataSet") or data.IsA("vtkPartitionedDataSetCollection"):
        is_collection = data.IsA("vtkPartitionedDataSetCollection")
        count = data.GetNumberOfPartitionedDataSets() if is_collection else data.GetNumberOfBlocks()
        for index in range(count):
            block = data.GetPartitionedDataSet(index) if is_collection else data.GetBlock(index)
            if block is not None:
                own_name = _text(data.GetMetaData(index).Get(data.NAME()) or "")
                yield from parts_of_object(block, own_name, notes)
    elif data.IsA("vtkPartitionedDataSet"):
        partitions = filter(None, map(data.GetPartition, range(data.GetNumberOfPartitions())))
        if pieces := [part for own in partitions for part in parts_of_object(own, name, notes)]:
            whole = joined_pieces(name, pieces, notes)
            yield whole._replace(values=whole.values | values_of_object(data, notes))
    else:
        mesh = without_ghosts(mesh_of(data, notes))
        yield NamedMesh(name, mesh, values_of_object(data, notes))


def values_of_object(data: Any, notes: list[str]) -> Fields:
    for name, names in component_names(data.GetFieldData()).items():
        notes.append(numbered_components(name, names))
    return fields_of(data.GetFieldData(), of_mesh=False)


def mesh_of(data: Any, notes: list[str]) -> Mesh:
    """Return the points, cells and fields of a `vtkDataSet`."""
    if not data.IsA("vtkDataSet"):
        raise SampleError(f"it holds a {data.GetClassName()}, which is not a mesh")
    point_fields, cell_fields = fields_of(data.GetPointData()), fields_of(data.GetCellData())
    # Before the points and cells of an implicit grid are made.
    check_rows(point_fields, data.GetNumberOfPoints(), "points")
    check_rows(cell_fields, data.GetNumberOfCells(), "cells")
    if not (point_fields or cell_fields or data.IsA("vtkPointSet")):
        check_bare_grid(data.GetNumberOfPoints())
    points = _points(data)
    # An explicit grid has an extent too, but lists its cells, and its points in any order.
    if hasattr(data, "GetExtent") and len(points) and not data.IsA("vtkExplicitStructuredGrid"):
        cells = grid_cells(
            (np.diff(np.reshape(data.GetExtent(), (3, 2))) + 1).ravel().tolist(), points
        )
    else:
        cells = _cells(data, points, notes)
    mesh = Mesh(points, cells, point_fields, cell_fields)
    for location, holder in (("point", data.GetPointData()), ("cell", data.GetCellData())):
        for name, names in component_names(holder).items():
            mesh.field_remarks[location, name] = {COMPONENT_NAMES: names}
    return mesh


def component_names(holder: Any) -> dict[str, str]:
    """Return, for each array that names its components, those names on a line each."""
    return {
        name: "\n".join(
            " ".join(_text(array.GetComponentName(index) or "").split())
            for index in range(array.GetNumberOfComponents())
        )
        for name, array in _arrays(holder)
        if array.HasAComponentName()
    }


def _arrays(holder: Any) -> Iterator[tuple[str, Any]]:
    for index in range(holder.GetNumberOfArrays()):
        array = holder.GetAbstractArray(index)
        yield _text(array.GetName() or f"array_{index}"), array


def _text(name: str | bytes) -> str:
    return name.decode("cp1252", "replace") if isinstance(name, bytes) else name


def fields_of(holder: Any, of_mesh: bool = True) -> Fields:
    """Copy the arrays of point, cell or field data. Unless `of_mesh`, strings become one text."""
    fields: Fields = {}
    for name, array in _arrays(holder):
        if array.IsA("vtkDataArray") and not array.IsA("vtkBitArray"):
            fields[name] = _numbers(array)
            continue
        values = [array.GetValue(index) for index in range(array.GetNumberOfValues())]
        if array.IsA("vtkBitArray"):
            fields[name] = np.array(values, bool)
        elif of_mesh:
            fields[name] = np.array(list(map(str, values)), str)
        else:
            fields[name] = as_characters("\n".join(map(str, values)))
        if of_mesh and array.GetNumberOfComponents() > 1:
            fields[name] = fields[name].reshape(-1, array.GetNumberOfComponents())
    return fields


def _numbers(array: Any) -> Array:
    """Return a copy of a VTK array, which outlives VTK's object."""
    from vtkmodules.util.numpy_support import vtk_to_numpy

    return np.array(vtk_to_numpy(array))


def _points(data: Any) -> Array:
    if not data.GetNumberOfPoints():
        return np.empty((0, 3), np.float32)
    if data.IsA("vtkImageData"):
        extent = np.reshape(data.GetExtent(), (3, 2))
        direction = np.reshape(data.GetDirectionMatrix().GetData(), (3, 3))
        return image_points(extent, data.GetOrigin(), data.GetSpacing(), direction)
    if data.IsA("vtkRectilinearGrid"):
        axes = [_numbers(getattr(data, f"Get{x}Coordinates")()) for x in "XYZ"]
        check_grid(data.GetDimensions(), math.prod(map(len, axes)))
        return grid_points(axes)
    return _numbers(data.GetPoints().GetData())


def _rows(cells: Any) -> Ragged:
    offsets = _numbers(cells.GetOffsetsArray()) if cells.GetNumberOfCells() else np.zeros(1, int)
    rows = Ragged(narrowed(_numbers(cells.GetConnectivityArray())), offsets.astype(np.int64))
    check_offsets(rows, "its cells")
    return rows


def _cells(data: Any, points: Array, notes: list[str]) -> Cells:
    if not data.GetNumberOfCells():
        return Cells([])
    if data.IsA("vtkPolyData"):
        kinds = {2: data.GetVerts(), 4: data.GetLines(), 7: data.GetPolys(), 6: data.GetStrips()}
        rows = Ragged.joined([_rows(cells) for cells in kinds.values()])
        types = np.repeat(list(kinds), [cells.GetNumberOfCells() for cells in kinds.values()])
    elif data.IsA("vtkExplicitStructuredGrid"):
        rows, types = _rows(data.GetCells()), np.full(data.GetNumberOfCells(), _HEXAHEDRON)
    else:
        rows = _rows(data.GetCells())
        # Before VTK 9.6, GetCellTypes did something else.
        newer = hasattr(data, "GetDistinctCellTypes")
        types = _numbers(data.GetCellTypes() if newer else data.GetCellTypesArray())
    return cells_of(types, rows, partial(_polyhedra, data), points, notes)


def _polyhedra(data: Any, ids: Array) -> tuple[Ragged, Ragged]:
    """Return the polyhedra's faces, and each cell's faces counted from 0."""
    return _rows(data.GetPolyhedronFaces()), _rows(data.GetPolyhedronFaceLocations()).take(ids)
