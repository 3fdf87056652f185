"""How fast large runs are read, and how much memory the commands need for them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from vtkmodules.vtkIOGeometry import vtkOpenFOAMReader

import simshard
from benchmarks import large_runs
from benchmarks.limits import in_new_process
from benchmarks.measuring import apart, bytes_in, clear, medians, seconds, show

SERIES = {
    "HDF5": large_runs.write_hdf5,
    "`.vtu` files": large_runs.write_vtu_series,
    "OpenFOAM": large_runs.write_openfoam,
    "Exodus II": large_runs.write_exodus,
    "XDMF": large_runs.write_xdmf,
}


def _by_vtk(case: Path) -> None:
    """Read every time of an OpenFOAM case, with its patches."""
    reader = vtkOpenFOAMReader()
    reader.SetFileName(str(case / "case.foam"))
    reader.CreateCellToPointOff()
    reader.UpdateInformation()
    reader.EnableAllPatchArrays()
    times = reader.GetTimeValues()
    for step in range(times.GetNumberOfTuples()):
        reader.UpdateTimeStep(times.GetValue(step))
    assert reader.GetOutput().GetNumberOfCells()


def speed(scratch: Path) -> None:
    import pyvista

    read_run, rows = simshard.read_run, []

    def compare(what: str, path: Path, write: Callable, peer: str, read: Callable) -> None:
        apart(partial(write, path))
        steps = {"simshard": partial(read_run, path), peer: partial(read, path)}
        times = medians({name: partial(apart, partial(seconds, s)) for name, s in steps.items()})
        ours, theirs = times.values()
        rows.append([what, f"{ours:.2f}", f"{peer}, {theirs:.2f}", f"{ours / theirs:.2f}"])

    volume = partial(large_runs.write_volume, side=160)
    compare("A `.vtu` of 431 MB", scratch / "a.vtu", volume, "`pyvista.read`", pyvista.read)
    for number, (what, steps, side, form) in enumerate(
        [
            ("a million cells, binary", 1, 100, "binary"),
            ("a million cells, ASCII", 1, 100, "ascii"),
            ("250 times of 1,000 cells", 250, 10, "ascii"),
            ("2,000 times of 1,000 cells", 2000, 10, "ascii"),
        ]
    ):
        write = partial(large_runs.write_openfoam, steps=steps, side=side, form=form)
        compare(f"OpenFOAM, {what}", scratch / f"case_{number}", write, "VTK", _by_vtk)
    show("`read_run`, in seconds", ["", "simshard", "peer", "ratio"], rows)


def _command(folder: Path, *words: str) -> tuple[float, float]:
    """Run a command in `folder`, and return its seconds and its largest process's peak MB."""
    command = f"[sys.executable, '-m', 'simshard', *{words}], cwd=folder"
    return in_new_process(f"import subprocess; subprocess.check_output({command})", folder)


def _ingest(folder: Path, settings: str = "") -> list[str]:
    clear(folder / "dataset")
    (folder / "simshard.yaml").write_text(f"runs: runs\noutput: dataset\n{settings}")
    elapsed, peak = _command(folder, "ingest")
    return [f"{bytes_in(folder / 'runs') / 1e6:,.0f}", f"{elapsed:.0f}", f"{peak:,.0f}"]


def _new_run(folder: Path) -> Path:
    clear(folder)
    (run := folder / "runs" / "run").mkdir(parents=True)
    return run


def _upkeep(folder: Path) -> list[list[str]]:
    """Measure the commands that go through a large sample: also to merge it, and to repair it."""
    np.savez(folder / "runs" / "small.npz", u=np.ones(3))
    (folder / "simshard.yaml").write_text("runs: runs\noutput: dataset\nshard_size: 10 GB")
    _command(folder, "ingest")
    figures = {name: _command(folder, name, "dataset") for name in ("verify", "report", "compact")}
    (catalog,) = folder.glob("dataset/index/train/*.parquet")
    catalog.unlink()
    figures["verify --repair"] = _command(folder, "verify", "dataset", "--repair")
    return [
        [f"`{name}` of that", "", f"{s:.0f}", f"{mb:,.0f}"] for name, (s, mb) in figures.items()
    ]


def memory(scratch: Path) -> None:
    folder, rows = scratch / "campaign", []
    for side in (220, 340):
        apart(partial(large_runs.write_volume, _new_run(folder) / "volume.vtu", side))
        rows.append([f"A `.vtu` of {side**3 / 1e6:.0f} million cells", *_ingest(folder)])
        seconds, peak = _command(folder, "report", "dataset")
        rows.append(["`report` of that", "", f"{seconds:.0f}", f"{peak:,.0f}"])
        rows.append(
            ["Its ingest, keeping one field", *_ingest(folder, "fields: {include: [pMean]}")]
        )
    for name, write in SERIES.items():
        for steps in (25, 250):
            apart(partial(write, _new_run(folder), steps))
            rows.append([f"{name}, {steps} steps", *_ingest(folder)])
    rows += _upkeep(folder)
    show("Large runs", ["", "MB of files", "seconds", "peak MB of a process"], rows)
