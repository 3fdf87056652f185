"""Memory, scale and start-up. Each figure is from a new process, which has loaded nothing else."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from benchmarks.measuring import clear, medians, seconds, show
from benchmarks.stages import ingest_without_prefect
from simshard.model.manifest import Manifest, Shard, StoredFile
from simshard.store.base import MANIFEST, manifest_bytes
from simshard.store.local import LocalStore
from simshard.store.names import shard_file

_PROGRAM = """
import time
began = time.perf_counter()
import re, resource, sys
import simshard

folder = sys.argv[1]
{statement}
elapsed = time.perf_counter() - began
# Unlike ru_maxrss, this does not begin at the size of the process that started this one.
own = int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
print(elapsed, max(own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) * 1024)
"""
_HUGE = """
import numpy as np
def build(_):
    return simshard.Sample({0: ["T", None, [["u", np.ones(250_000_000), [], "DataArray_t"]], "T"]})
"""
# The arrays of the small workload, without PLAID's memory and time.
_SMALL = """
import numpy as np
from simshard.model.meshes.named_arrays import trees_from_arrays
from simshard.model.tree import walk
points = np.random.default_rng(0).random((1024, 2))
named = {"points": points, "triangles": np.arange(1922 * 3, dtype="i4").reshape(-1, 3) % 1024}
named |= {f"field_{k}": points[:, 0] * k for k in range(4)}
trees = trees_from_arrays(named | {f"parameter_{k}": np.float64(k) for k in range(6)})
changing = [n for _, n in walk(trees[0.0]) if n[0].startswith(("Coord", "field", "parameter"))]
def build(number):
    for node in changing:
        node[1] = node[1] + number
    return simshard.Sample(trees)
"""


def in_new_process(statement: str, folder: Path) -> tuple[float, float]:
    """Its seconds, imports included, and the peak MB of its largest process."""
    program = _PROGRAM.format(statement=statement)
    said = subprocess.check_output([sys.executable, "-c", program, folder], text=True).split()
    return float(said[0]), int(said[1]) / 1e6


def _save(folder: Path, build: str, count: int) -> tuple[float, float]:
    clear(folder)
    save = f"simshard.save_to_disk(folder, build, {{'train': range({count})}}, num_proc=2)"
    return in_new_process(build + save, folder)


def _ingest_one_file(scratch: Path) -> tuple[float, float]:
    """Run `simshard ingest` on an HDF5 file of 200 samples of 20 MB."""
    (scratch / "runs").mkdir(parents=True)
    with h5py.File(scratch / "runs" / "all.h5", "w") as file:
        values = file.create_dataset("u", (200, 20, 500, 500), "f4")
        for number in range(200):
            values[number] = np.random.default_rng(number).random(values.shape[1:], "f4")
    settings = "{runs: runs, output: dataset, samples: {axis: 0}, workers: 2}"
    (scratch / "simshard.yaml").write_text(settings)
    command = "[sys.executable, '-m', 'simshard', 'ingest'], cwd=folder"
    figures = in_new_process(f"import subprocess; subprocess.check_output({command})", scratch)
    clear(scratch)
    return figures


def _synthetic(folder: Path, shards: int) -> None:
    """The folder's manifest, claiming so many shards of 512 MB."""

    def stored(number: int, suffix: str, size: int) -> StoredFile:
        return StoredFile(
            path=shard_file("train", number, "0" * 32, suffix), size=size, xxh3="0" * 32
        )

    def shard(n: int) -> Shard:
        files = stored(n, "tar", 512_000_000), stored(n, "json", 9000), stored(n, "parquet", 9000)
        return Shard(num_samples=30, tar=files[0], index=files[1], catalog=files[2])

    manifest: Manifest = LocalStore(folder).committed()
    claimed = {"num_samples": 30 * shards, "shards": list(map(shard, range(shards)))}
    splits = {"train": manifest.splits["train"].model_copy(update=claimed)}
    (folder / MANIFEST).write_bytes(manifest_bytes(manifest.model_copy(update={"splits": splits})))


def _add_one_run(folder: Path, runs: Path) -> int:
    """The bytes of the files that it leaves new or changed."""
    runs.mkdir()
    np.savez(runs / "one.npz", u=np.ones(1024))
    before = {file: file.stat().st_mtime_ns for file in folder.rglob("*")}
    ingest_without_prefect(runs, folder)
    files = (file for file in folder.rglob("*") if file.is_file())
    return sum(f.stat().st_size for f in files if before.get(f) != f.stat().st_mtime_ns)


def run(scratch: Path) -> None:
    folder = scratch / "dataset"
    rows = []

    def add(what: str, figures: tuple[float, float]) -> None:
        rows.append([what, f"{figures[0]:.2f}", f"{figures[1]:,.0f}"])

    add("Save one sample, of one 2,000 MB array", _save(folder, _HUGE, 1))
    clear(folder)
    add("Ingest a 4 GB file of 200 samples", _ingest_one_file(scratch / "campaign"))
    add("Save 10,000 small samples", _save(folder, _SMALL, 10_000))
    add("Save 100,000 of them", _save(folder, _SMALL, 100_000))
    opening = "simshard.open_dataset(folder)['train']"
    add(
        "Open those and read one",
        sorted(in_new_process(f"{opening}[77_777]", folder) for _ in range(5))[2],
    )
    written = _add_one_run(folder, scratch / "runs")
    _synthetic(folder, 20_000)
    add("Open a manifest of 20,000 shards (10 TB)", in_new_process(opening, folder))
    clear(folder)
    starts = {
        what: partial(seconds, partial(subprocess.check_output, [sys.executable, *arguments]))
        for what, arguments in {
            "`import simshard`": ["-c", "import simshard"],
            "`simshard --help`": ["-m", "simshard", "--help"],
        }.items()
    }
    for what, time in medians(starts).items():
        rows.append([f"{what}, Python's start included", f"{time:.2f}", ""])
    show("Memory, scale and start-up", ["", "seconds", "peak MB of a process"], rows)
    print(f"\nAdding one run to the 100,000 wrote {written / 1000:.0f} kB.")
