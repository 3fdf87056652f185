"""What lossless compression would save on real solver output, member by member."""

import gzip
import io
import json
import tarfile
import time
import warnings
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import zstandard

import simshard
from benchmarks.measuring import clear, show
from simshard.store.shard_writer import size_in_tar

DATA = Path(__file__).parents[2] / "shared" / "data"


def _shuffled(member: bytes) -> bytes:
    """The first bytes of all values, then the second bytes, and so on."""
    values = np.load(io.BytesIO(member)).ravel(order="K")
    planes = values.view(np.uint8).reshape(-1, values.itemsize).T
    return member[: len(member) - values.nbytes] + planes.tobytes()


def _measure(name: str, runs: Iterable[Path], folder: Path) -> list[str]:
    clear(folder)
    with warnings.catch_warnings(action="ignore"):
        simshard.save_to_disk(folder, simshard.read_run, {"train": sorted(runs)})
    sizes, spent = Counter[str](), Counter[str]()
    for shard in folder.glob("data/*/*.tar"):
        with tarfile.open(shard) as tar:
            for info in tar:
                member = tar.extractfile(info).read()
                sizes["plain"] += size_in_tar(len(member))
                is_array = info.name.endswith(".npy")
                zstd = zstandard.compress(_shuffled(member) if is_array else member, 3)
                for codec, packed in (("zstd", zstd), ("gzip", gzip.compress(member, 1))):
                    began = time.perf_counter()
                    (zstandard if codec == "zstd" else gzip).decompress(packed)
                    spent[codec] += time.perf_counter() - began
                    sizes[codec] += size_in_tar(len(packed))
    plain = sizes["plain"]
    cells = (f"{1 - sizes[c] / plain:.0%}, at {plain / spent[c] / 1e6:,.0f} MB/s" for c in spent)
    return [name, f"{plain / 1e6:.1f}", *cells]


def run(scratch: Path) -> None:
    if not DATA.is_dir():
        print(f"\nCompression needs real solver output in {DATA}.")
        return
    cases = json.loads((DATA / "solver_files" / "expected.json").read_text())
    groups = {
        "20 surface-pressure runs": DATA.glob("plaid_cfd/data/*/*"),
        "17 files of various solvers": (DATA / "solver_files" / case for case in cases),
    }
    rows = [_measure(name, runs, scratch / "dataset") for name, runs in groups.items()]
    columns = ["", "MB of shards", "byte shuffle and zstd 3", "gzip 1"]
    show("Compression: the saving, and the speed of decompressing", columns, rows)
