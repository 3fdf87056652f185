"""Reading and adopting shards that webdataset's own writer wrote."""

from pathlib import Path

import numpy as np

from benchmarks.limits import in_new_process
from benchmarks.measuring import clear, show

# The number of samples, and of float32 values in each.
_SIZES = [(500, 250_000), (4_000, 250_000), (10_000, 1_000), (100_000, 1_000)]
_OPEN = "split = simshard.open_dataset(folder + '/shards', cache=folder + '/cache')['train']\n"
_STEPS = {
    "stream, s": _OPEN + "for sample in split: sample['u']",
    "first `len`, s": _OPEN + "len(split)",
    "cached `len`, s": _OPEN + "len(split)",
    "loader's epoch, s": _OPEN + "for batch in split.loader(32): pass",
}
_INGEST = """
import os, subprocess
command = [sys.executable, "-m", "simshard", "ingest", "shards", "dataset", "--workers", "2"]
subprocess.check_output(command, cwd=folder, env=os.environ | {"SIMSHARD_CACHE": "cache"})
"""


def _write(folder: Path, samples: int, values: int) -> None:
    import webdataset

    folder.mkdir(parents=True)
    random = np.random.default_rng(0)
    with webdataset.ShardWriter(f"{folder}/%03d.tar", 10_000, 250e6, verbose=0) as writer:
        for number in range(samples):
            u = random.random(values, np.float32)
            writer.write({"__key__": f"s{number}", "u.npy": u, "json": {"number": number}})


def run(scratch: Path) -> None:
    folder, rows = scratch / "ordinary", []
    for samples, values in _SIZES:
        _write(folder / "shards", samples, values)
        times = [f"{in_new_process(step, folder)[0]:.1f}" for step in _STEPS.values()]
        elapsed, peak = in_new_process(_INGEST, folder)
        rows.append(
            [f"{samples:,} of {values // 250:,} kB", *times, f"{elapsed:.0f}", f"{peak:,.0f}"]
        )
        clear(folder)
    show("Ordinary shards", ["samples", *_STEPS, "ingest, s", "its peak MB"], rows)
