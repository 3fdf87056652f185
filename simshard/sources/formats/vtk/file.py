"""Loads one legacy or XML file with VTK itself, and raises VTK's complaints as errors."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from simshard.model.errors import SampleError, UsageError

NEEDS_VTK = 'Reading VTK files needs VTK. Install it with: pip install "simshard[vtk]"'
TIME_NAMES = ("TimeValue", "TIME")
_LEGACY_ARRAYS = ("Scalars", "Vectors", "Normals", "Tensors", "ColorScalars", "TCoords", "Fields")
_HEAD, _TAIL = 1 << 16, 256
_PLAIN_START = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[\w\s]*>)*+<VTKFile", re.S
)
# VTK has one place for its messages in a process.
_ONE_AT_A_TIME = threading.Lock()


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
    try:
        from vtkmodules import vtkIOLegacy, vtkIOXML
    except ImportError as error:
        raise UsageError(f"{NEEDS_VTK} ({error})") from error
    kind = xml_type(path)
    reader: Any
    with _complaints_raised(path):
        if kind is None:
            reader = vtkIOLegacy.vtkGenericDataObjectReader()
            for each in _LEGACY_ARRAYS:
                getattr(reader, f"ReadAll{each}On")()
        elif (make := getattr(vtkIOXML, f"vtkXML{kind}Reader", None)) is None:
            raise SampleError(f"{path.name} holds a VTK {kind}, which is not read")
        else:
            check_whole(path)
            reader = make()
        reader.SetFileName(str(path))
        if kind is None and ends_inside_a_line(path):
            # VTK would take the end of the file for a number, and make up all the rest.
            text = path.read_bytes() + b"\n"
            reader.ReadFromInputStringOn()
            reader.SetInputString(text, len(text))
        if kind and not arrays:
            reader.UpdateInformation()
            reader.GetPointDataArraySelection().DisableAllArrays()
            reader.GetCellDataArraySelection().DisableAllArrays()
        reader.Update()
        data = reader.GetOutputDataObject(0)
    if data is None:
        raise SampleError(f"{path.name} is cut short, or holds no VTK dataset")
    if kind is None:
        _check_legacy(path, data)
    return data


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


def ends_inside_a_line(path: Path) -> bool:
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


@contextmanager
def _complaints_raised(path: Path) -> Iterator[None]:
    """Capture VTK's messages during the block, and raise the first as a `SampleError`."""
    from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow, vtkStringOutputWindow

    with _ONE_AT_A_TIME:
        window, usual = vtkStringOutputWindow(), vtkOutputWindow.GetInstance()
        # VTK has no getter for stderr alone. This is the same unless it also logs to a file.
        verbosity = vtkLogger.GetCurrentVerbosityCutoff()
        vtkOutputWindow.SetInstance(window)
        vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
        try:
            yield
        finally:
            vtkOutputWindow.SetInstance(usual)
            vtkLogger.SetStderrVerbosity(verbosity)
    output = window.GetOutput()
    output = output.decode(errors="replace") if isinstance(output, bytes) else output
    for complaint in re.split(r"(?m)^.*: In .*, line \d+\n", output):
        # A newer minor version of the format is only a remark.
        if complaint.strip() and "with older reader version" not in complaint:
            cause = re.sub(r"^\w+ \(0x\w+\): ", "", " ".join(complaint.split()))[:200]
            raise SampleError(f"{path.name} is cut short or damaged. VTK says: {cause}")


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD)


def _tail(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL, 0))
        return file.read()
