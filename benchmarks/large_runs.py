"""Writes runs of industrial size: one large volume, and long series in each format."""

from pathlib import Path

import h5py
import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import VTK_HEXAHEDRON, vtkCellArray, vtkUnstructuredGrid
from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridWriter

# Of a series: a million points, and a field of 8 MB at each step.
SIDE = 99


def box(side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the points and the hexahedra of a cube with `side` cells along each edge."""
    n = side + 1
    z, y, x = np.meshgrid(*[np.linspace(0, 1, n, dtype=np.float32)] * 3, indexing="ij")
    first = np.arange(n**3).reshape(n, n, n)[:-1, :-1, :-1].ravel()
    corners = np.array([0, 1, n + 1, n])
    cells = first[:, None] + np.concatenate([corners, corners + n * n])
    return np.stack([x.ravel(), y.ravel(), z.ravel()], axis=1), cells


def _field(step: int, count: int = (SIDE + 1) ** 3) -> np.ndarray:
    return np.random.default_rng(step).random(count)


def _grid(side: int) -> vtkUnstructuredGrid:
    points, hexahedra = box(side)
    grid, nodes, cells = vtkUnstructuredGrid(), vtkPoints(), vtkCellArray()
    nodes.SetData(numpy_to_vtk(points, deep=True))
    cells.SetData(8, numpy_to_vtkIdTypeArray(hexahedra.ravel(), deep=True))
    grid.SetPoints(nodes)
    grid.SetCells(VTK_HEXAHEDRON, cells)
    return grid


def _add(holder, name: str, values: np.ndarray) -> None:
    array = numpy_to_vtk(values, deep=True)
    array.SetName(name)
    holder.AddArray(array)


def _write_vtu(grid: vtkUnstructuredGrid, path: Path) -> None:
    writer = vtkXMLUnstructuredGridWriter()
    writer.SetFileName(str(path))
    writer.SetInputData(grid)
    writer.SetCompressorTypeToNone()
    writer.SetHeaderTypeToUInt64()
    writer.EncodeAppendedDataOff()
    writer.Write()


def write_volume(path: Path, side: int, run: int = 0) -> None:
    """Write a `.vtu` of hexahedra with three cell fields, as a car's published volume has."""
    grid, random = _grid(side), np.random.default_rng(run)
    vtk_to_numpy(grid.GetPoints().GetData())[:, 0] *= 1 + run / 10
    for name, shape in {"pMean": (), "UMean": (3,), "nutMean": ()}.items():
        _add(grid.GetCellData(), name, random.random((side**3, *shape), np.float32))
    _write_vtu(grid, path)


def write_vtu_series(folder: Path, steps: int) -> None:
    """Write a file for each step. They have points alone, or 250 would take 22 GB."""
    grid = vtkUnstructuredGrid()
    grid.SetPoints(_grid(SIDE).GetPoints())
    for step in range(steps):
        _add(grid.GetPointData(), "p", _field(step))
        _write_vtu(grid, folder / f"step_{step:04}.vtu")


def write_hdf5(folder: Path, steps: int) -> None:
    with h5py.File(folder / "flow.h5", "w") as file:
        file["points"], file["hexahedra"] = box(SIDE)
        file["time"] = np.arange(steps)
        values = file.create_dataset("p", (steps, (SIDE + 1) ** 3), "f8")
        for step in range(steps):
            values[step] = _field(step)


def write_xdmf(folder: Path, steps: int) -> None:
    def item(name: str, shape: str) -> str:
        return f'<DataItem Format="HDF" Dimensions="{shape}">flow.h5:/{name}</DataItem>'

    count, grids = (SIDE + 1) ** 3, ""
    with h5py.File(folder / "flow.h5", "w") as file:
        file["points"], file["cells"] = box(SIDE)
        for step in range(steps):
            file[f"p{step}"] = _field(step)
            grids += (
                f'<Grid><Time Value="{step}"/><Geometry>{item("points", f"{count} 3")}</Geometry>'
                f'<Topology TopologyType="Hexahedron">{item("cells", f"{SIDE**3} 8")}</Topology>'
                f'<Attribute Name="p">{item(f"p{step}", f"{count}")}</Attribute></Grid>'
            )
    series = f'<Grid GridType="Collection" CollectionType="Temporal">{grids}</Grid>'
    (folder / "flow.xdmf").write_text(f"<Xdmf><Domain>{series}</Domain></Xdmf>")


def write_exodus(folder: Path, steps: int) -> None:
    import netCDF4

    points, cells = box(SIDE)
    sizes = {"time_step": None, "num_dim": 3, "nodes": len(points), "cells": len(cells)}
    with netCDF4.Dataset(folder / "flow.e", "w", format="NETCDF3_64BIT_OFFSET") as file:
        for name, size in (sizes | {"corners": 8, "one": 1}).items():
            file.createDimension(name, size)
        for name, dtype, axes, values in [
            ("coord", "f4", ("num_dim", "nodes"), points.T),
            ("connect1", "i4", ("cells", "corners"), cells + 1),
            ("eb_prop1", "i4", ("one",), [1]),
            ("name_nod_var", "S1", ("one", "one"), [[b"p"]]),
        ]:
            file.createVariable(name, dtype, axes)[:] = values
        file["connect1"].elem_type = "HEX8"
        times = file.createVariable("time_whole", "f8", ("time_step",))
        values = file.createVariable("vals_nod_var1", "f8", ("time_step", "nodes"))
        for step in range(steps):
            times[step], values[step] = step, _field(step)


def write_openfoam(folder: Path, steps: int, side: int = SIDE + 1, form: str = "binary") -> None:
    """Write a case of `side` cubed cells, with a pressure at each of `steps` times."""

    def write(name: str, kind: str, *parts: bytes) -> None:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        header = f"FoamFile {{ version 2.0; format {form}; class {kind}; object x; }}\n"
        (folder / name).write_bytes(header.encode() + b"".join(parts))

    def listed(values: np.ndarray, row: str) -> bytes:
        if form == "binary":
            body = values.astype("<f8" if values.dtype.kind == "f" else "<i4").tobytes()
        else:
            rows = (f"\n{row}" * len(values)) % tuple(values.ravel().tolist())
            body = rows.encode() + b"\n"
        return b"\n%d\n(%s)\n" % (len(values), body)

    points, cells = box(side)
    faces, owner, neighbour = _faces(cells, side)
    write("constant/polyMesh/points", "vectorField", listed(points, "(%g %g %g)"))
    if form == "binary":
        offsets = listed(np.arange(len(faces) + 1) * 4, "")
        write("constant/polyMesh/faces", "faceCompactList", offsets, listed(faces.ravel(), ""))
    else:
        write("constant/polyMesh/faces", "faceList", listed(faces, "4(%d %d %d %d)"))
    write("constant/polyMesh/owner", "labelList", listed(owner, "%d"))
    write("constant/polyMesh/neighbour", "labelList", listed(neighbour, "%d"))
    patch = f"type wall; nFaces {len(owner) - len(neighbour)}; startFace {len(neighbour)};"
    write("constant/polyMesh/boundary", "polyBoundaryMesh", f"1 (walls {{ {patch} }})".encode())
    write("system/controlDict", "dictionary")
    for step in range(1, steps + 1):
        start = b"dimensions [0 2 -2 0 0 0 0];\ninternalField nonuniform List<scalar>"
        end = b";\nboundaryField { walls { type zeroGradient; } }\n"
        write(f"{step}/p", "volScalarField", start, listed(_field(step, len(cells)), "%g"), end)
    (folder / "case.foam").touch()


def _faces(cells: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a box's faces, the inner ones first, with their owners and neighbours."""
    upper = np.array([[1, 2, 6, 5], [2, 3, 7, 6], [4, 5, 6, 7]])
    lower = np.array([[0, 4, 7, 3], [0, 1, 5, 4], [0, 3, 2, 1]])
    strides = side ** np.arange(3)
    position = np.arange(len(cells))[:, None] // strides % side
    groups = [(position < side - 1, upper), (position == side - 1, upper), (position == 0, lower)]
    found = [(*np.nonzero(chosen), corners) for chosen, corners in groups]
    faces = np.concatenate([cells[cell[:, None], corners[axis]] for cell, axis, corners in found])
    owner = np.concatenate([cell for cell, _, _ in found])
    return faces, owner, found[0][0] + strides[found[0][1]]
