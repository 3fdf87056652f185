"""Converts VTK's datasets to meshes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.cells import POLYHEDRA, CellBlock, Cells, polygon_blocks
from simshard.model.meshes.elements import CORNERS, SIZES, VTK_ORDER
from simshard.model.meshes.mesh import COMPONENT_NAMES, Fields, Mesh
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.shapes import (
    chain,
    grid_cells,
    grid_points,
    in_cgns_order,
    narrowed,
    right_handed,
)
from simshard.model.tree import Array, as_characters

# By VTK's cell type. From 68 on they are Lagrange and Bezier cells, of any order.
_SHAPES = {
    code: shape
    for shape, codes in {
        "BAR": (3, 21, 68, 75),
        "TRI": (5, 22, 34, 69, 76),
        "QUAD": (8, 9, 23, 28, 30, 70, 77),
        "TETRA": (10, 24, 71, 78),
        "PYRA": (14, 27, 37),
        "PENTA": (13, 26, 31, 32, 73, 80),
        "HEXA": (11, 12, 25, 29, 33, 72, 79),
    }.items()
    for code in codes
}
_CHAINS = {1: ("NODE", 1), 2: ("NODE", 1), 4: ("BAR_2", 2), 6: ("TRI_3", 3)}
_EMPTY, _POLYGON, _PIXEL, _VOXEL, _CUBIC_LINE, _POLYHEDRON = 0, 7, 8, 11, 35, 42
_PRISMS = (15, 16)
_FIRST_LAGRANGE, _FIRST_BEZIER = 68, 75


def mesh_of(data: Any, notes: list[str]) -> Mesh:
    """Return the points, cells and fields of a `vtkDataSet`."""
    if not data.IsA("vtkDataSet"):
        raise SampleError(f"it holds a {data.GetClassName()}, which is not a mesh")
    points = _points(data)
    if hasattr(data, "GetExtent") and len(points):
        cells = grid_cells(
            (np.diff(np.reshape(data.GetExtent(), (3, 2))) + 1).ravel().tolist(), points
        )
    else:
        cells = _cells(data, points, notes)
    mesh = Mesh(points, cells, fields_of(data.GetPointData()), fields_of(data.GetCellData()))
    counts = {"points": len(points), "cells": data.GetNumberOfCells()}
    for fields, (unit, count) in zip(
        (mesh.point_fields, mesh.cell_fields), counts.items(), strict=True
    ):
        for name, value in fields.items():
            if len(value) != count:
                raise SampleError(f'"{name}" has {len(value):,} values for {count:,} {unit}')
    for location, holder in (("point", data.GetPointData()), ("cell", data.GetCellData())):
        for name, names in component_names(holder).items():
            mesh.field_remarks[location, name] = {COMPONENT_NAMES: names}
    return mesh


def component_names(holder: Any) -> dict[str, str]:
    """Return, for each array that names its components, those names on a line each."""
    return {
        name: "\n".join(
            " ".join(_text(array.GetComponentName(each) or "").split())
            for each in range(array.GetNumberOfComponents())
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
        values = [array.GetValue(each) for each in range(array.GetNumberOfValues())]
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
        steps = zip(extent, data.GetSpacing(), strict=True)
        points = grid_points([np.arange(low, high + 1) * step for (low, high), step in steps])
        direction = np.reshape(data.GetDirectionMatrix().GetData(), (3, 3))
        return points @ direction.T + data.GetOrigin()  # type: ignore[no-any-return]
    if data.IsA("vtkRectilinearGrid"):
        return grid_points([_numbers(getattr(data, f"Get{x}Coordinates")()) for x in "XYZ"])
    return _numbers(data.GetPoints().GetData())


def _rows(cells: Any) -> Ragged:
    offsets = _numbers(cells.GetOffsetsArray()) if cells.GetNumberOfCells() else np.zeros(1, int)
    return Ragged(narrowed(_numbers(cells.GetConnectivityArray())), offsets.astype(np.int64))


def _cells(data: Any, points: Array, notes: list[str]) -> Cells:
    if not data.GetNumberOfCells():
        return Cells([])
    if data.IsA("vtkPolyData"):
        kinds = {2: data.GetVerts(), 4: data.GetLines(), 7: data.GetPolys(), 6: data.GetStrips()}
        rows = Ragged.joined([_rows(each) for each in kinds.values()])
        types = np.repeat(list(kinds), [each.GetNumberOfCells() for each in kinds.values()])
    else:
        rows = _rows(data.GetCells())
        # Before VTK 9.6, GetCellTypes did something else.
        newer = hasattr(data, "GetDistinctCellTypes")
        types = _numbers(data.GetCellTypes() if newer else data.GetCellTypesArray())
    blocks: list[CellBlock] = []
    faces: list[Ragged] = []
    for code in map(int, np.unique(types)):
        ids = np.flatnonzero(types == code)
        if code == _POLYHEDRON or code in _PRISMS:
            own, cells = _polyhedra(data, ids) if code == _POLYHEDRON else _prisms(rows, ids)
            first = 1 + sum(len(each.sizes) for each in faces)
            blocks.append(CellBlock(POLYHEDRA, ids, Ragged(cells.values + first, cells.offsets)))
            faces.append(own)
        else:
            blocks += (right_handed(block, points) for block in _blocks(code, ids, rows, notes))
    return Cells(blocks, Ragged.joined(faces) if faces else None)


def _blocks(code: int, ids: Array, rows: Ragged, notes: list[str]) -> Iterator[CellBlock]:
    if code in _CHAINS:
        yield chain(*_CHAINS[code], ids, rows.take(ids))
    elif code == _POLYGON:
        yield from polygon_blocks(ids, rows.take(ids))
    elif code == _CUBIC_LINE:
        yield CellBlock("BAR_4", ids, rows.table(ids, 4))
    elif code == _EMPTY:
        notes.append("Its empty cells, which have no points, are left out with their values.")
    elif code not in _SHAPES:
        raise SampleError(f"it has cells of VTK's type {code}, which CGNS cannot hold")
    else:
        shape, sizes = _SHAPES[code], rows.sizes[ids]
        for size in map(int, np.unique(sizes)):
            own = ids[sizes == size]
            nodes = rows.table(own, size)
            if code in (_PIXEL, _VOXEL):
                nodes = nodes[:, [0, 1, 3, 2, 4, 5, 7, 6][:size]]
            # Beyond order 2, and for control points, only the corners are where CGNS has nodes.
            other = code >= _FIRST_BEZIER or (code >= _FIRST_LAGRANGE and size not in SIZES[shape])
            yield in_cgns_order(shape, own, nodes, VTK_ORDER, notes, other * CORNERS[shape])


def _polyhedra(data: Any, ids: Array) -> tuple[Ragged, Ragged]:
    """Return the polyhedra's faces, and each cell's faces counted from 0."""
    return _rows(data.GetPolyhedronFaces()), _rows(data.GetPolyhedronFaceLocations()).take(ids)


def _prisms(rows: Ragged, ids: Array) -> tuple[Ragged, Ragged]:
    """Return the same as `_polyhedra`, for prisms over a pentagon or a hexagon."""
    n = int(rows.sizes[ids[0]]) // 2
    sides = [corner for i in range(n) for corner in (i, (i + 1) % n, (i + 1) % n + n, i + n)]
    columns = [*range(n - 1, -1, -1), *range(n, 2 * n), *sides]
    sizes = np.tile([n, n, *[4] * n], len(ids))
    faces = Ragged.of(rows.table(ids, 2 * n)[:, columns].ravel(), sizes)
    return faces, Ragged.of(narrowed(np.arange(len(sizes))), np.full(len(ids), n + 2))
