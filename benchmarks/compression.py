"""What lossless compression would save on real solver output, member by member."""

import gzip
import io
import json
import tarfile
import time
import warnings
from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import zstandard

import simshard
from benchmarks.measuring import clear, seconds, show
from simshard.store.shard_writer import size_in_tar

DATA = Path(__file__).parents[2] / "shared" / "data"


def _shuffle_and_zstd(member: bytes) -> tuple[int, float]:
    """Its size with the first bytes of all values, then the second bytes and so on, compressed;
    and the seconds that it takes to undo both."""
    values = np.load(io.BytesIO(member)).ravel(order="K")
    planes = values.view(np.uint8).reshape(-1, values.itemsize).T
    header = len(member) - values.nbytes
    packed = zstandard.compress(member[:header] + planes.tobytes(), 3)
    began = time.perf_counter()
    np.frombuffer(zstandard.decompress(packed)[header:], "u1").reshape(planes.shape).T.copy()
    return len(packed), time.perf_counter() - began


def _gzip(member: bytes) -> tuple[int, float]:
    return len(member), seconds(partial(gzip.decompress, member))


def _measure(name: str, runs: Iterable[Path], folder: Path) -> list[str]:
    ids = {"train": sorted(runs)}
    sizes, spent = Counter[str](), Counter[str]()
    for compression, codec in (("none", _shuffle_and_zstd), ("gzip", _gzip)):
        clear(folder)
        with warnings.catch_warnings(action="ignore"):
            simshard.save_to_disk(folder, simshard.read_run, ids, compression=compression)
        for shard in folder.glob("data/*/*.tar"):
            sizes["plain"] += shard.stat().st_size * (compression == "none")
            with tarfile.open(shard) as tar:
                for info in tar:
                    member = tar.extractfile(info).read()
                    size, elapsed = (info.size, 0) if info.name.endswith(".json") else codec(member)
                    sizes[compression] += size_in_tar(size)
                    spent[compression] += elapsed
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
    columns = ["", "MB of shards", "byte shuffle and zstd 3", "`compression: gzip`"]
    show("Compression: the saving, and the speed of decompressing", columns, rows)
