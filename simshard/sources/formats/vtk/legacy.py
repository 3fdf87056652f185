"""Reads legacy `.vtk` files with the VTK library, and makes up for what that gets wrong."""

import re
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from simshard.model.errors import SampleError
from simshard.model.meshes.mesh import Fields
from simshard.model.vtk.library import complaints_raised, vtk_module
from simshard.model.wording import listed
from simshard.sources.formats.damage import check_claimed_size
from simshard.sources.formats.lazy_sample import NameNote
from simshard.sources.formats.text_numbers import check_last_number, from_fortran
from simshard.sources.formats.vtk.mesh import fields_of, parts_of_object, values_of_object
from simshard.sources.formats.vtk.parts import TIME_NAMES, NamedMesh, time_among
from simshard.sources.formats.vtk.xml_file import head_of

_ARRAYS = ("Scalars", "Vectors", "Normals", "Tensors", "ColorScalars", "TCoords", "Fields")
# The version's line, the title, the format, and the first keyword.
_HEADER = re.compile(rb"(?i)\s*#[^\n]*\n[^\n]*\n\s*(ASCII|BINARY)\s+(\w+)")
# A line that begins a section, or declares an array: by its role, as one of a `FIELD`, or as a
# part of the mesh.
_DECLARATION = re.compile(
    rb"(?i)\n[ \t]*+(?=[^\0\n]{7})(?![-+.0-9e \t]++\r?\n)(?:"
    rb"(?P<section>DATASET|POINT_DATA|CELL_DATA)(?=\s)[ \t]*(?P<rows>[0-9]*)"
    rb"|(?:SCALARS|COLOR_SCALARS|VECTORS|NORMALS|TENSORS6?|TEXTURE_COORDINATES)[ \t]+(?P<role>\S+)"
    rb"(?:[ \t]+(?P<role_type>[a-z]\w*))?(?:[ \t]+(?P<role_width>[0-9]+))?"
    rb"|(?P<field>\S{1,256}+) ++(?P<width>[0-9]++) ++(?P<tuples>[0-9]++) ++(?!nan|inf)"
    rb"(?P<type>[a-z]{3})"
    rb"|(?P<list>POINTS|[XYZ]_COORDINATES|CELLS|CELL_TYPES|VERTICES|LINES|POLYGONS|TRIANGLE_STRIPS"
    rb"|FIELD +\S+|LOOKUP_TABLE +\S+)(?P<sizes>(?: ++[0-9]++){1,2}))"
)
_LIKE_FORTRAN = re.compile(rb"[-+dD](?<=[0-9.].)[-+0-9]")
_LINE_OF_NUMBERS = re.compile(rb"(?im)^[-+.0-9de \t\r]++$")


def legacy_parts(path: Path, name: str, notes: list[str]) -> list[NamedMesh]:
    """Return the file's mesh, or those of its blocks."""
    return list(parts_of_object(_load(path, notes), name, notes))


def has_only_field_data(path: Path) -> bool:
    """Return whether a legacy file holds arrays on no mesh, as the format allows."""
    header = _HEADER.match(head_of(path))
    return header is not None and header[2].upper() == b"FIELD"


def legacy_field_data(path: Path, notes: list[str]) -> Fields:
    """Return the arrays of a file that `has_only_field_data`."""
    return values_of_object(_load(path, notes), notes)


def legacy_time(path: Path) -> float | None:
    """Return the time that the file states, if its start names an array that may hold it."""
    if not re.search(rf"(?m)^({'|'.join(TIME_NAMES)})\b".encode(), head_of(path)):
        return None
    return time_among(fields_of(_load(path, []).GetFieldData(), of_mesh=False))


def _load(path: Path, notes: list[str]) -> Any:
    module = vtk_module("vtkIOLegacy", "Reading legacy .vtk files")
    corrected = _inspect(path, notes)
    with complaints_raised(path):
        is_field_data = has_only_field_data(path)
        reader = (
            module.vtkDataObjectReader if is_field_data else module.vtkGenericDataObjectReader
        )()
        for role in _ARRAYS:
            getattr(reader, f"ReadAll{role}On")()
        reader.SetFileName(str(path))
        if corrected:
            reader.ReadFromInputStringOn()
            reader.SetInputString(corrected, len(corrected))
        reader.Update()
        data = reader.GetOutputDataObject(0)
    if data is None:
        raise SampleError(f"{path.name} is cut short, or holds no VTK dataset")
    _check_has_more_than_points(path, data)
    return data


def _inspect(path: Path, notes: list[str]) -> bytes | None:
    """Note what VTK will lose of a file, and return a corrected text if VTK would misread it."""
    content = path.read_bytes()
    header = _HEADER.match(content)
    declarations = list(_DECLARATION.finditer(content, header.end(1) if header else 0))
    _check_claims(path, declarations)
    if repeated := _repeated_names(declarations):
        arrays = f"several arrays called {listed(repeated)}"
        notes.append(NameNote(f"{path.name} has {arrays}. Only one of each is read."))
    if not header or header[1].upper() != b"ASCII":
        return None
    text = content
    if _LIKE_FORTRAN.search(text, header.end()):
        text = _LINE_OF_NUMBERS.sub(lambda line: from_fortran(line[0]), text)
    if not text[-1:].isspace():
        check_last_number(path)
        # VTK would take the end of the file for a number, and make up all the rest.
        text += b"\n"
    return None if text is content else text


def _check_claims(path: Path, declarations: list[re.Match[bytes]]) -> None:
    """Raise `SampleError` if the file is too small for an array, for which VTK would make room."""
    rows = 0
    for line in declarations:
        if line["section"]:
            rows = int(line["rows"] or 0)
            continue
        if line["list"]:
            count = max(map(int, line["sizes"].split()))
        else:
            count = int(line["tuples"] or rows) * int(line["width"] or line["role_width"] or 1)
        name = unquote(line["list"] or line["role"] or line["field"])
        is_bit = (line["type"] or line["role_type"] or b"").lower() == b"bit"
        check_claimed_size(path, count, f'values of "{name}"', 1 / 8 if is_bit else 1)


def _repeated_names(declarations: list[re.Match[bytes]]) -> list[str]:
    """Return the names that several arrays of one section have."""
    counts: Counter[tuple[int, bytes]] = Counter()
    section = 0
    for line in declarations:
        section += bool(line["section"])
        if name := line["role"] or line["field"]:
            counts[section, name] += 1
    names = (name for (_, name), count in counts.items() if count > 1)
    return list(dict.fromkeys(unquote(name) for name in names))


def _check_has_more_than_points(path: Path, data: Any) -> None:
    """Raise `SampleError` for a file that has points and nothing else.

    The format has no end mark, and VTK takes the end of any section for the end.
    """
    only_points = (
        data.IsA("vtkDataSet") and data.GetNumberOfPoints() and not data.GetNumberOfCells()
    )
    if only_points and not data.GetPointData().GetNumberOfArrays():
        raise SampleError(f"{path.name} has points and nothing else, and so may be cut short")
