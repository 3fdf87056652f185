"""How fast the structural solvers' results are read, beside the libraries alone. It needs `ccx`."""

import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

import simshard
from benchmarks.measuring import apart, bytes_in, medians, seconds, show

SUPPORT = Path(__file__).parents[1] / "tests" / "support"


def _bricks(side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the points of a cube of bricks, and each brick's nodes, from 1."""
    points = np.indices([side + 1] * 3, float).reshape(3, -1).T
    numbers = np.arange(1, len(points) + 1).reshape([side + 1] * 3)
    corners = [(x, y, z) for z in (0, 1) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))]
    nodes = [numbers[x : x + side, y : y + side, z : z + side].ravel() for x, y, z in corners]
    return points, np.column_stack(nodes)


def _write_frd(folder: Path, side: int = 20, steps: int = 8) -> None:
    points, bricks = _bricks(side)
    lines = ["*NODE,NSET=NALL", *(f"{n},{x},{y},{z}" for n, (x, y, z) in enumerate(points, 1))]
    lines += ["*ELEMENT,TYPE=C3D8,ELSET=ALL"]
    lines += [",".join(map(str, [n, *nodes])) for n, nodes in enumerate(bricks, 1)]
    lines += ["*MATERIAL,NAME=A", "*ELASTIC", "210000,0.3", "*SOLID SECTION,ELSET=ALL,MATERIAL=A"]
    lines += ["*BOUNDARY", *(f"{n},1,3" for n in range(1, (side + 1) ** 2 + 1))]
    for load in range(1, steps + 1):
        lines += ["*STEP", "*STATIC", "*CLOAD", f"{len(points)},3,{load}."]
        lines += ["*NODE FILE", "U", "*EL FILE", "S", "*END STEP"]
    (folder / "job.inp").write_text("\n".join(lines) + "\n")
    subprocess.run(["ccx", "job"], cwd=folder, capture_output=True, check=True)
    (folder / "job.inp").unlink()


def _write_rst(folder: Path) -> None:
    shutil.copy(import_module("ansys.mapdl.reader.examples").rstfile, folder / "file.rst")


def _write_d3plot(folder: Path, side: int = 46, states: int = 40) -> None:
    points, bricks = _bricks(side)
    solids = np.column_stack([bricks, np.ones(len(bricks), int)])
    sys.path.append(str(SUPPORT))
    model = import_module("d3plot").Family(points, solids, nv3d=7, ioshl1=1000, ioshl2=1000)
    stress = np.random.default_rng(0).random((len(bricks), 7))
    model.write(folder, *([[time, points + time, stress * time]] for time in range(states)))


def _by_frd_reader(folder: Path) -> None:
    reader = import_module("pyvista_frd").FRDReader(folder / "job.frd")
    for time in reader.time_values:
        reader.set_active_time_value(time)
        reader.read()


def _by_mapdl_reader(folder: Path) -> None:
    result = import_module("ansys.mapdl.reader").read_binary(folder / "file.rst")
    for number in range(result.nsets):
        result.nodal_solution(number)
        result.nodal_stress(number)


def _by_lasso(folder: Path) -> None:
    import_module("lasso.dyna").D3plot(str(folder / "d3plot"))


CASES: list[tuple[str, Callable[[Path], None], str, Callable[[Path], None]]] = [
    ("CalculiX, 8 steps of 8,000 bricks, in text", _write_frd, "pyvista_frd", _by_frd_reader),
    (
        "Ansys, the library's example: 6 modes of 40 bricks",
        _write_rst,
        "ansys.mapdl.reader",
        _by_mapdl_reader,
    ),
    ("LS-DYNA, 40 states of 97,000 bricks", _write_d3plot, "lasso.dyna", _by_lasso),
]


def run(scratch: Path) -> None:
    rows = []
    for what, write, library, read in CASES:
        (folder := scratch / library).mkdir()
        apart(partial(write, folder))
        steps = {"simshard": partial(simshard.read_run, folder), library: partial(read, folder)}
        steps["simshard"]()  # for the imports
        times = medians({name: partial(apart, partial(seconds, s)) for name, s in steps.items()})
        rows.append([what, f"{bytes_in(folder) / 1e6:.0f}", *(f"{t:.2f}" for t in times.values())])
    show("Structural results, in seconds", ["", "MB", "`read_run`", "the library alone"], rows)
