"""Reads legacy `.vtk` files, with the VTK library."""

import re
from pathlib import Path
from typing import Any

from simshard.model.errors import SampleError
from simshard.sources.formats.vtk.library import complaints_raised, vtk_module
from simshard.sources.formats.vtk.mesh import fields_of, parts_of_object
from simshard.sources.formats.vtk.parts import TIME_NAMES, NamedMesh, time_among

_ARRAYS = ("Scalars", "Vectors", "Normals", "Tensors", "ColorScalars", "TCoords", "Fields")
_HEAD, _TAIL = 1 << 16, 256


def legacy_parts(path: Path, name: str, notes: list[str]) -> list[NamedMesh]:
    """Return the file's mesh, or those of its blocks."""
    if _ends_inside_a_line(path):
        notes.append(f"{path.name} has no line end after its last number, which may be cut.")
    return list(parts_of_object(_load(path), name, notes))


def legacy_time(path: Path) -> float | None:
    """Return the time that the file states, if its start names an array that may hold it."""
    if not re.search(rf"(?m)^({'|'.join(TIME_NAMES)})\b".encode(), _head(path)):
        return None
    return time_among(fields_of(_load(path).GetFieldData(), of_mesh=False))


def _load(path: Path) -> Any:
    module = vtk_module("vtkIOLegacy", "legacy .vtk files")
    with complaints_raised(path):
        reader = module.vtkGenericDataObjectReader()
        for each in _ARRAYS:
            getattr(reader, f"ReadAll{each}On")()
        reader.SetFileName(str(path))
        if _ends_inside_a_line(path):
            # VTK would take the end of the file for a number, and make up all the rest.
            text = path.read_bytes() + b"\n"
            reader.ReadFromInputStringOn()
            reader.SetInputString(text, len(text))
        reader.Update()
        data = reader.GetOutputDataObject(0)
    if data is None:
        raise SampleError(f"{path.name} is cut short, or holds no VTK dataset")
    _check_legacy(path, data)
    return data


def _ends_inside_a_line(path: Path) -> bool:
    """Return whether a legacy ASCII file has no white space after its last value."""
    is_text = re.match(rb"(?i)\s*#[^\n]*\n[^\n]*\n\s*ASCII", _head(path))
    return bool(is_text) and not _tail(path)[-1:].isspace()


def _check_legacy(path: Path, data: Any) -> None:
    """Raise `SampleError` for a legacy file that has points and nothing else.

    The format has no end mark, and VTK takes the end of any section for the end.
    """
    only_points = (
        data.IsA("vtkDataSet") and data.GetNumberOfPoints() and not data.GetNumberOfCells()
    )
    if only_points and not data.GetPointData().GetNumberOfArrays():
        raise SampleError(f"{path.name} is cut short: it has points and nothing else")


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD)


def _tail(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL, 0))
        return file.read()
