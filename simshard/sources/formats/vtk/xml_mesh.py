"""Reads a VTK XML file that holds data, as a mesh whose fields are read when they are wanted."""

import re
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.lazy_array import concatenated
from simshard.model.meshes.cells import Cells
from simshard.model.meshes.mesh import Fields, Mesh
from simshard.model.meshes.pieces import GHOSTS, without_ghosts
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.sizes import check_indices
from simshard.model.tree import Array
from simshard.sources.formats.vtk.cells import cells_of
from simshard.sources.formats.vtk.parts import (
    TIME_NAMES,
    NamedMesh,
    numbered_components,
    time_among,
)
from simshard.sources.formats.vtk.xml_arrays import arrays_in
from simshard.sources.formats.vtk.xml_cells import POLY_DATA, CellList, read_cells
from simshard.sources.formats.vtk.xml_file import XmlFile, head_of, open_xml
from simshard.sources.formats.vtk.xml_grids import grid_mesh
from simshard.sources.formats.vtk.xml_pieces import XmlPiece, add_fields

_GRIDS = ("ImageData", "RectilinearGrid", "StructuredGrid")
_CELL_TAGS = {"UnstructuredGrid": ("Cells",), "PolyData": tuple(POLY_DATA)}


def xml_part(path: Path, name: str, notes: list[str]) -> NamedMesh:
    """Return the mesh and the field data of a `.vtu`, `.vtp`, `.vti`, `.vtr` or `.vts` file."""
    file = _open(path)
    is_grid = file.dataset.tag in _GRIDS
    mesh = grid_mesh(file, [file], notes) if is_grid else _unstructured_mesh(file, notes)
    return NamedMesh(name, without_ghosts(mesh), _field_data(file, notes))


def parallel_grid(path: Path, sources: Sequence[Path], name: str, notes: list[str]) -> NamedMesh:
    """Return the grid of a `.pvti`, `.pvtr` or `.pvts` file, which lists the files `sources`."""
    whole, files = open_xml(path), list(map(_open, sources))
    mesh = grid_mesh(whole, files, notes)
    for fields in (mesh.point_fields, mesh.cell_fields):
        if GHOSTS in fields:
            fields[GHOSTS] &= 0xFE  # in the whole grid, the overlaps are ghosts no longer
    values = [_field_data(file, notes) for file in [*files[:1], whole]]
    return NamedMesh(name, mesh, {key: value for own in values for key, value in own.items()})


def xml_time(path: Path) -> float | None:
    """Return the time that the file states, if its start names an array that may hold it."""
    if not re.search(rf"Name=.({'|'.join(TIME_NAMES)})\b".encode(), head_of(path)):
        return None
    return time_among(_field_data(_open(path), []))


def _open(path: Path) -> XmlFile:
    file = open_xml(path)
    if (kind := file.root.get("type")) not in (*_GRIDS, *_CELL_TAGS):
        raise SampleError(f"{path.name} holds a VTK {kind}, which is not read")
    if len(file.dataset.get("TimeValues", "").split()) > 1:
        raise SampleError(f"{path.name} holds several steps itself. Write one file for each step")
    return file


def _field_data(file: XmlFile, notes: list[str]) -> Fields:
    arrays = arrays_in(file, file.dataset.iter("FieldData"), notes)
    for name, array in arrays.items():
        notes += [numbered_components(name, names)] if (names := array.component_names) else []
    return {name: array.free_values() for name, array in arrays.items()}


def _unstructured_mesh(file: XmlFile, notes: list[str]) -> Mesh:
    """Return the file's pieces end to end. As in VTK, points that they share are not merged."""
    tags = _CELL_TAGS[file.dataset.tag]
    pieces = [
        XmlPiece(file, tag, {"point": num_points, "cell": sum(_count(tag, kind) for kind in tags)})
        for tag in file.dataset.findall("Piece")
        if (num_points := _count(tag, "Points"))
    ]
    if not pieces:
        return Mesh(np.empty((0, 3), np.float32), Cells([]))
    own_points = [piece.points() for piece in pieces]
    points = np.concatenate(own_points) if pieces[1:] else own_points[0]
    mesh = Mesh(points, _cells(pieces, tags, points, notes))

    def join(location: str, parts: list[Any]) -> Any:
        if len(parts) == 1:
            return parts[0]
        return concatenated(parts if location == "point" else _by_tag(parts, pieces, tags))

    add_fields(mesh, pieces, join, notes)
    return mesh


def _count(piece: Any, what: str) -> int:
    return int(piece.get(f"NumberOf{what}") or 0)


def _by_tag(parts: list[Any], pieces: list[XmlPiece], tags: Sequence[str]) -> list[Any]:
    """Cut the pieces' cell data into the order of the cells: by tag, and then by piece."""
    filled = [piece for piece in pieces if piece.counts["cell"]]
    starts = [[0, *accumulate(_count(piece.tag, tag) for tag in tags)] for piece in filled]
    return [
        part[own[number] : own[number + 1]]
        for number in range(len(tags))
        for part, own in zip(parts, starts, strict=True)
    ]


def _cells(pieces: list[XmlPiece], tags: Sequence[str], points: Array, notes: list[str]) -> Cells:
    firsts = [0, *accumulate(piece.counts["point"] for piece in pieces)]
    lists = [
        _from_point(first, piece, cells) if pieces[1:] else cells
        for tag in tags
        for piece, first in zip(pieces, firsts, strict=False)
        if _count(piece.tag, tag)
        for cells in [read_cells(piece.file, piece.tag, tag, len(points))]
    ]
    if not lists:
        return Cells([])
    types, rows = np.concatenate([c.types for c in lists]), Ragged.joined([c.rows for c in lists])
    polyhedra = [own.polyhedra for own in lists if own.polyhedra]
    del lists

    def joined_polyhedra(_: Array) -> tuple[Ragged, Ragged]:
        first_faces = accumulate((len(faces.offsets) - 1 for faces, _ in polyhedra), initial=0)
        cells = [
            Ragged(own.values + first, own.offsets)
            for (_, own), first in zip(polyhedra, first_faces, strict=False)
        ]
        return Ragged.joined([faces for faces, _ in polyhedra]), Ragged.joined(cells)

    return cells_of(types, rows, joined_polyhedra, points, notes)


def _from_point(first: int, piece: XmlPiece, cells: CellList) -> CellList:
    """Check that a piece's cells name only its own points, and count those from `first`."""
    for values in [cells.rows.values, *(faces.values for faces in (cells.polyhedra or ())[:1])]:
        check_indices(values, piece.counts["point"], "its cells", "points")
        if first:
            values += first
    return cells
