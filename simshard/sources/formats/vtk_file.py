"""One file of VTK's, legacy or XML, read with VTK itself and with its complaints as errors."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from simshard.model.errors import SampleError, UsageError

NEEDS_VTK = 'Reading VTK files needs VTK. Install it with: pip install "simshard[vtk]"'
TIME_NAMES = ("TimeValue", "TIME")
_HEAD, _TAIL = 1 << 16, 256
# VTK has one place for its messages in a process.
_ONE_AT_A_TIME = threading.Lock()


def xml_type(path: Path) -> str | None:
    """Such as `UnstructuredGrid` or `Collection`. None for a legacy file."""
    found = re.search(rb"<VTKFile\s[^>]*?\btype\s*=\s*[\"'](\w+)", head := _head(path))
    return found[1].decode() if found and not head.startswith(b"#") else None


def names_a_time(path: Path) -> bool:
    pattern = rf"(?m)(^|Name=.)({'|'.join(TIME_NAMES)})\b"
    return re.search(pattern.encode(), _head(path)) is not None


def load(path: Path, arrays: bool = True) -> Any:
    """The data object. Without `arrays`, an XML file's fields on the mesh are passed over."""
    try:
        from vtkmodules import vtkIOLegacy, vtkIOXML
    except ImportError as error:
        raise UsageError(f"{NEEDS_VTK} ({error})") from error
    kind = xml_type(path)
    with _complaints_raised(path):
        if kind is None:
            reader = vtkIOLegacy.vtkGenericDataObjectReader()
            for each in (
                "Scalars",
                "Vectors",
                "Normals",
                "Tensors",
                "ColorScalars",
                "TCoords",
                "Fields",
            ):
                getattr(reader, f"ReadAll{each}On")()
        elif (make := getattr(vtkIOXML, f"vtkXML{kind}Reader", None)) is None:
            raise SampleError(f"{path.name} holds a VTK {kind}, which is not read")
        else:
            check_whole(path)
            reader = make()
        reader.SetFileName(str(path))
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
    """An XML file must be closed. No writer declares entities, so none gets to VTK's parser."""
    before, opened, _ = _head(path).partition(b"<VTKFile")
    if not opened or b"<!ENTITY" in before:
        raise SampleError(f"{path.name} declares XML entities, which a VTK file may not")
    if b"</VTKFile>" not in _tail(path):
        raise SampleError(f"{path.name} is cut short: it does not end with </VTKFile>")


def _check_legacy(path: Path, data: Any) -> None:
    """The format has no end mark, and VTK takes some cuts for the end."""
    words = _tail(path).rstrip().rpartition(b"\n")[2].split()
    opens = rb"(?i)POINT_DATA|CELL_DATA|SCALARS|LOOKUP_TABLE|VECTORS|DATASET|POINTS|CELL_TYPES"
    dangling = words and re.fullmatch(opens, words[0]) and not words[0].upper().endswith(b"_DATA")
    hollow = data.IsA("vtkDataSet") and not data.GetNumberOfPoints()
    untyped = data.IsA("vtkUnstructuredGrid") and not data.GetNumberOfCells()
    if dangling or hollow or (untyped and re.search(rb"(?m)^CELLS +[1-9]", path.read_bytes())):
        raise SampleError(f"{path.name} is cut short, or holds no points")


@contextmanager
def _complaints_raised(path: Path) -> Iterator[None]:
    from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow, vtkStringOutputWindow

    with _ONE_AT_A_TIME:
        window, usual = vtkStringOutputWindow(), vtkOutputWindow.GetInstance()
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
