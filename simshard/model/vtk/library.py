"""Imports the VTK library, which is an extra, and raises its complaints as errors."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from simshard.model.errors import SampleError, UsageError

# VTK has one place for its messages in a process.
_ONE_AT_A_TIME = threading.Lock()
_ENDS_EARLY = re.compile(
    r"(?i)premature|read failed|EOF|end of file|error reading|cannot read|could not read"
)


def vtk_module(name: str, what: str) -> Any:
    """Import one of `vtkmodules`, or raise `UsageError` to say that `what` needs it."""
    try:
        return import_module(f"vtkmodules.{name}")
    except ImportError as error:
        raise UsageError(
            f'{what} needs VTK. Install it with: pip install "simshard[vtk]" ({error})'
        ) from error


@contextmanager
def complaints_raised(path: Path, harmless: str = "with older reader version") -> Iterator[None]:
    """Capture VTK's messages during the block, and raise the first as a `SampleError`.

    Those that match `harmless` are passed over: by default, the remark on a newer minor version.
    """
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
        if complaint.strip() and not re.search(harmless, complaint):
            cause = re.sub(r"^\w+ \(0x\w+\): ", "", " ".join(complaint.split()))[:200]
            may_be_cut = "may be cut short" if _ENDS_EARLY.search(cause) else "cannot be read"
            raise SampleError(f"{path.name} {may_be_cut}. VTK says: {cause}")
