"""How fast the loader gives an item, with checksums on, beside readers that check nothing.

PhysicsNeMo needs an environment of its own, whose Python PHYSICSNEMO_PYTHON names.
"""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

import simshard
import simshard.training.loader
from benchmarks.clouds import cloud, cloud_arrays
from benchmarks.measuring import apart, clear, medians, seconds, show

CLOUDS, CLOUD_POINTS, EPOCHS = 4, 4_096_000, 100
BATCH = 8


class Case(NamedTuple):
    samples: int
    shape: tuple[int, ...]  # of a field, with its steps first
    fields: list[str]
    window: int | None

    @property
    def items(self) -> int:
        return self.samples * (self.shape[0] - self.window + 1 if self.window else 1)


CASES = {
    "2 steps of a 128 x 128 grid, 1 field": Case(32, (100, 128, 128), ["u"], 2),
    "5 steps of it, 3 fields": Case(32, (100, 128, 128), ["u", "v", "p"], 5),
    "A trajectory of 201 x 1,024": Case(800, (201, 1024), ["u"], None),
}

# Each program defines `reader(folder, k)`, which returns a function that reads every sample once.
_OURS = """
import simshard

def reader(folder, k):
    loader = simshard.open_dataset(folder)["train"].loader(1, points=k)
    return lambda: [len([b.points, b["U"], b["p"], b["nut"]]) for b in loader]
"""
_PEER = """
from physicsnemo.datapipes.readers.mesh import MeshReader

def reader(folder, k):
    meshes = MeshReader(folder, subsample_n_points=k)
    return lambda: [len(meshes[number]) for number in range(len(meshes))]
"""
_WRITE_PEER = """
import sys, numpy, torch
from physicsnemo.mesh import Mesh
for number, file in enumerate(sys.argv[1:]):
    arrays = {name: torch.from_numpy(each) for name, each in numpy.load(file).items()}
    Mesh(points=arrays.pop("points"), point_data=arrays).save(f"peer/{number}.pmsh")
"""
# It times an epoch for each line of its input, so that the contenders can take quick turns.
_MEASURE = """
import functools, os, pathlib, sys, time
{program}
files = [path for path in pathlib.Path(sys.argv[1]).rglob("*") if path.is_file()]
readers = functools.cache(functools.partial(reader, sys.argv[1]))

def bytes_read():
    return int(open("/proc/self/io").read().split()[1])

for path in files:
    path.read_bytes()
reader(sys.argv[1], 1)()  # for its imports
for line in sys.stdin:
    k, cache = line.split()
    for path in files if cache == "cold" else ():
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    before, began = bytes_read(), time.perf_counter()
    count = len(readers(int(k))())
    elapsed = time.perf_counter() - began
    print("took", elapsed / count, (bytes_read() - before) / count, flush=True)
"""


def _epoch(process: subprocess.Popen, k: int, cache: str) -> list[float]:
    """Return the seconds and the bytes that an item took."""
    print(k, cache, file=process.stdin, flush=True)
    answer = next(line for line in process.stdout if line.startswith("took"))
    return list(map(float, answer.split()[1:]))


def points(scratch: Path) -> None:
    build = partial(cloud, CLOUD_POINTS)
    apart(partial(simshard.save_to_disk, scratch / "ours", build, {"train": range(CLOUDS)}))
    programs = {"simshard": (sys.executable, _OURS, "ours")}
    if peer := os.environ.get("PHYSICSNEMO_PYTHON"):
        programs["`MeshReader`"] = (peer, _PEER, "peer")
        files = [scratch / f"{number}.npz" for number in range(CLOUDS)]
        for number, file in enumerate(files):
            np.savez(file, **cloud_arrays(CLOUD_POINTS, number))
        subprocess.check_call([peer, "-c", _WRITE_PEER, *files], cwd=scratch)
    else:
        print("PHYSICSNEMO_PYTHON is not set, so the peer is left out.", file=sys.stderr)
    os.sync()
    rows, pipes = [], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        processes = [
            stack.enter_context(
                subprocess.Popen(
                    [python, "-c", _MEASURE.format(program=program), scratch / folder], **pipes
                )
            )
            for python, program, folder in programs.values()
        ]
        for k, cache in [(4096, "warm"), (200_000, "warm"), (200_000, "cold")]:
            figures = np.array(
                [[_epoch(each, k, cache) for each in processes] for _ in range(EPOCHS)]
            )
            times = [f"{each * 1e3:.2f}" for each in np.median(figures[..., 0], axis=0)]
            sizes = [f"{size / 1e3:,.0f}" for size in (k * 32, figures[0, 0, 1])]
            rows.append([f"{k:,}, {cache} cache", *times, *sizes])
    title = f"Points of a cloud of {CLOUD_POINTS:,}, in ms an item"
    show(title, ["", *programs, "kB used", "kB that simshard reads in its first epoch"], rows)


def _series(case: Case, number: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(number)
    return {name: random.random(case.shape, np.float32) for name in case.fields}


def _sample(case: Case, number: int) -> simshard.Sample:
    return simshard.Sample.from_arrays({"time": np.arange(case.shape[0]), **_series(case, number)})


def _write(folder: Path, case: Case) -> None:
    simshard.save_to_disk(folder / "ours", partial(_sample, case), {"train": range(case.samples)})
    samples = [_series(case, number) for number in range(case.samples)]
    with h5py.File(folder / "all.h5", "w") as file:
        for name in case.fields:
            file[name] = values = np.stack([each[name] for each in samples])
            np.save(folder / f"{name}.npy", values)


def _epoch_of_ours(folder: Path, case: Case) -> float:
    """Time a new loader's first epoch, in which it has nothing cached."""
    train = simshard.open_dataset(folder / "ours")["train"]
    loader = train.loader(BATCH, features=case.fields, window=case.window, shuffle_shards=None)
    return seconds(lambda: sum(len(batch[name]) for batch in loader for name in case.fields))


def _mapped(folder: Path, case: Case) -> list:
    return [np.load(folder / f"{name}.npy", mmap_mode="r") for name in case.fields]


def _in_hdf5(folder: Path, case: Case) -> list:
    return list(map(h5py.File(folder / "all.h5").get, case.fields))


def _epoch_of_peer(open_arrays: Callable, folder: Path, case: Case) -> float:
    """Time an epoch of the same items, which are copied into batches from arrays that stay open."""
    arrays, length = open_arrays(folder, case), case.window or case.shape[0]
    order = np.random.default_rng(0).permutation(case.items).tolist()
    items = [divmod(number, case.items // case.samples) for number in order]

    def batch(array: np.ndarray, at: int) -> np.ndarray:
        values = np.empty((BATCH, length, *case.shape[1:]), np.float32)
        for slot, (number, start) in enumerate(items[at : at + BATCH]):
            values[slot] = array[number, start : start + length]
        return values

    starts = range(0, len(items), BATCH)
    return seconds(lambda: sum(map(len, ([batch(each, at) for each in arrays] for at in starts))))


def windows(scratch: Path) -> None:
    rows, folder = [], scratch / "case"
    for what, case in CASES.items():
        clear(folder)
        apart(partial(_write, folder, case))
        os.sync()
        epochs = {
            "simshard": _epoch_of_ours,
            "memmap": partial(_epoch_of_peer, _mapped),
            "h5py": partial(_epoch_of_peer, _in_hdf5),
        }
        runs = {name: partial(apart, partial(each, folder, case)) for name, each in epochs.items()}
        ours, memmap, hdf5 = medians(runs).values()
        times = [f"{each / case.items * 1e6:,.0f}" for each in (ours, memmap, hdf5)]
        rows.append([what, *times, f"{ours / memmap:.1f}", f"{ours / hdf5:.2f}"])
    columns = ["", "simshard", "`np.memmap`", "h5py", "to `np.memmap`", "to h5py"]
    show("Batches from a warm cache, in µs an item", columns, rows)
