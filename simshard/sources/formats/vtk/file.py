"""Loads one legacy or XML file with VTK itself, and raises VTK's complaints as errors."""

import re
from pathlib import Path
from typing import Any

from simshard.model.errors import SampleError
from simshard.sources.formats.vtk.library import complaints_raised, vtk_module
from simshard.sources.formats.vtk.parts import TIME_NAMES

_HEAD, _TAIL = 1 << 16, 256
_PLAIN_START = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[\w\s]*>)*+<VTKFile", re.S
)


def xml_type(path: Path) -> str | None:
    """Return an XML file's type, such as `UnstructuredGrid`, or None for a legacy file."""
    found = re.search(rb"<VTKFile\s[^>]*?\btype\s*=\s*[\"'](\w+)", head := _head(path))
    return found[1].decode() if found and not head.startswith(b"#") else None


def names_a_time(path: Path) -> bool:
    """Return whether the start of the file names an array that may hold its time."""
    pattern = rf"(?m)(^|Name=.)({'|'.join(TIME_NAMES)})\b"
    return re.search(pattern.encode(), _head(path)) is not None


def load(path: Path, arrays: bool = True) -> Any:
    """Return the file's data object. Without `arrays`, an XML file's fields are not read."""
    module, kind = vtk_module("vtkIOXML", "VTK files"), xml_type(path)
    with complaints_raised(path):
        if (make := getattr(module, f"vtkXML{kind}Reader", None)) is None:
            raise SampleError(f"{path.name} holds a VTK {kind}, which is not read")
        check_whole(path)
        reader = make()
        reader.SetFileName(str(path))
        if not arrays:
            reader.UpdateInformation()
            reader.GetPointDataArraySelection().DisableAllArrays()
            reader.GetCellDataArraySelection().DisableAllArrays()
        reader.Update()
        return reader.GetOutputDataObject(0)


def check_whole(path: Path) -> None:
    """Raise `SampleError` if an XML file is cut short, has entities or holds several steps.

    No writer declares entities, so none gets to VTK's parser.
    """
    if not _PLAIN_START.match(_head(path)):
        raise SampleError(f"{path.name} declares XML entities, which a VTK file may not")
    if re.search(rb"<VTKFile[^>]*>\s*<[^>]*\sTimeValues=.\s*[^\s\"']+\s+[^\s\"']", _head(path)):
        # VTK 9.7 returns memory that it never filled for their later steps.
        raise SampleError(f"{path.name} holds several steps itself. Write one file for each step")
    if b"</VTKFile>" not in _tail(path):
        raise SampleError(f"{path.name} is cut short: it does not end with </VTKFile>")


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD)


def _tail(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL, 0))
        return file.read()
