"""The speed of the transforms, and of making clouds of cell centres beside NVIDIA's PhysicsNeMo.

That peer needs an environment of its own, whose Python PHYSICSNEMO_PYTHON names.
"""

import json
import os
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

import simshard.transforms
from benchmarks import large_runs
from benchmarks.measuring import ROUNDS, apart, bytes_in, clear, seconds, show

RUNS, SIDE = 4, 160

# Each program defines `convert`. Imports are not timed, and the workers are forked after them.
_OURS = """
import simshard
import simshard.sources.read, simshard.transforms, simshard.writing.save_to_disk

def cloud(file):
    return simshard.transforms.point_cloud(simshard.read_run(file))

def convert(files, output):
    simshard.save_to_disk(output, cloud, {"train": files}, num_proc=2)
"""
_PEER = """
import multiprocessing, pyvista, torch
from physicsnemo.mesh.io import from_pyvista

def cloud(file, output):
    torch.set_num_threads(1)
    mesh = from_pyvista(pyvista.read(file), manifold_dim=0, point_source="cell_centroids")
    mesh.slice_points(torch.randperm(mesh.n_points)).save(f"{output}/{os.path.basename(file)}.pmsh")

def convert(files, output):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.starmap(cloud, [(file, output) for file in files], chunksize=1)
"""
_MEASURE = """
import json, os, resource, sys, time
{program}
began = time.perf_counter()
convert(sys.argv[2:], sys.argv[1])
elapsed = time.perf_counter() - began
print(json.dumps([elapsed, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6]))
"""


def clouds(scratch: Path) -> None:
    files, output = [scratch / f"volume_{number}.vtu" for number in range(RUNS)], scratch / "out"
    for number, file in enumerate(files):
        apart(partial(large_runs.write_volume, file, SIDE, number))
    programs = {"simshard, synced and read back": (sys.executable, _OURS)}
    if peer := os.environ.get("PHYSICSNEMO_PYTHON"):
        programs["PhysicsNeMo, unsynced and unchecked"] = (peer, _PEER)
    else:
        print("PHYSICSNEMO_PYTHON is not set, so the peer is left out.", file=sys.stderr)
    figures: dict[str, list[list[float]]] = {name: [] for name in programs}
    for _ in range(ROUNDS):
        for name, (python, program) in programs.items():
            clear(output)
            command = [python, "-c", _MEASURE.format(program=program), output, *files]
            printed = subprocess.check_output(command, cwd=scratch, text=True)
            figures[name].append([*json.loads(printed.splitlines()[-1]), bytes_in(output) / 1e6])
    rows = []
    for name, rounds in figures.items():
        elapsed, peak, size = map(statistics.median, zip(*rounds, strict=True))
        rows.append([name, f"{elapsed:.1f}", f"{peak:,.0f}", f"{size:,.0f}"])
    show("Clouds of cell centres", ["", "seconds", "peak MB of a worker", "MB written"], rows)


def _transform_seconds(file: Path, name: str, *arguments: object) -> float:
    sample = simshard.read_run(file)
    return seconds(partial(getattr(simshard.transforms, name), sample, *arguments))


def built_ins(scratch: Path) -> None:
    """Time each built-in once, on a volume of a million hexahedra that is in memory."""
    apart(partial(large_runs.write_volume, file := scratch / "volume.vtu", 100))
    calls = [("surface",), ("geometry",), ("cells_to_points",), ("point_cloud",)]
    calls += [("grid", [128] * 3), ("distance", "Zone")]
    rows = [[call[0], f"{apart(partial(_transform_seconds, file, *call)):.1f}"] for call in calls]
    show("Built-in transforms", ["", "seconds"], rows)
