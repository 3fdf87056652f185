"""Reading a VTK file leaves VTK's own reporting as it was."""

import pytest
from vtk_files import cube, write
from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow

import simshard
from simshard.model.errors import SampleError


def test_the_logger_and_window_are_restored_after_a_good_and_a_bad_file(tmp_path):
    good, bad = write(cube(), tmp_path / "good.vtk"), tmp_path / "bad.vtk"
    bad.write_bytes(good.read_bytes().replace(b"POINTS", b"PINTS"))
    window, usual = vtkOutputWindow.GetInstance(), vtkLogger.GetCurrentVerbosityCutoff()
    vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_WARNING)
    try:
        simshard.read_run(good)
        with pytest.raises(SampleError, match="VTK says"):
            simshard.read_run(bad)
        assert vtkLogger.GetCurrentVerbosityCutoff() == vtkLogger.VERBOSITY_WARNING
        assert vtkOutputWindow.GetInstance() is window
    finally:
        vtkLogger.SetStderrVerbosity(usual)
