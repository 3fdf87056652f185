"""Write release-f55d840.tar.gz. Run it with an interpreter that has that commit installed:

    python make_release.py

Never make the archive again with later code: it is the record of what the release wrote. It holds

    simshard.yaml, parameters.csv, runs/   a campaign, in which run_04 has a NaN
    out/                                   its dataset after two ingests, with `.simshard/`
    spare/                                 further runs, and another result for run_02
    expected.json                          a loader's state, and the shards at each later step

The tests import `arrays_of`, `parameters_of` and `shards_of` from here.
"""

import gzip
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import simshard

ARCHIVE = Path(__file__).with_name("release-f55d840.tar.gz")
# The dataset's state records this path.
BUILD_FOLDER = Path("/tmp/simshard-release")
# Enough points for the coordinates to be stored as a shared mesh.
NUM_POINTS = 2048
LOADER = {"batch_size": 2, "seed": 7, "shuffle_shards": 2, "features": ["pressure"]}
CONFIG = """\
runs: runs
output: out
parameters: parameters.csv
shard_samples: 6
workers: 1
splits:
  fractions: {train: 0.75, test: 0.25}
checks:
  required: [pressure]
infos:
  owner: lab
  license: cc0-1.0
"""


def arrays_of(number):
    """Return a run's arrays. Even runs are transient. Every value is exact in binary."""
    index = np.arange(NUM_POINTS)
    pressure = index % 8 / 4 + number
    arrays = {
        "points": np.stack([index % 64, index // 64], axis=1) / 64,
        "triangles": np.array([[0, 1, 64], [1, 65, 64]], np.int32),
        "pressure": pressure,
        "U": np.stack([index % 4, index % 2 - number], axis=1).astype(np.float32),
        "region": np.array([1, number], np.int16),
    }
    if number % 2 == 0:
        time = np.array([0.0, 0.25, 0.5])
        arrays |= {"time": time, "pressure": pressure + time[:, None]}
    return arrays


def parameters_of(number):
    """Return a run's row of the parameter table."""
    material = ("сталь", "béton", "铝")[number % 3]
    return {"mach": (2 * number + 1) / 32, "cells": 100 * number, "material": material}


def shards_of(dataset):
    """Return each current shard: the hashes of its tar and index, and its catalog's rows."""

    def hashed(file):
        return [file["path"], hashlib.sha256((dataset / file["path"]).read_bytes()).hexdigest()]

    manifest = json.loads((dataset / "manifest.json").read_bytes())
    return [
        {
            "tar": hashed(shard["tar"]),
            "index": hashed(shard["index"]),
            "catalog": pq.ParquetFile(dataset / shard["catalog"]["path"]).read().to_pylist(),
        }
        for _, split in sorted(manifest["splits"].items())
        for shard in split["shards"]
    ]


def write_run(folder, number, arrays):
    path = folder / f"run_{number:02d}.npz"
    np.savez_compressed(path, **arrays)
    # Whole seconds, which a tar keeps exactly. A run's fingerprint includes this time.
    modified = 1_700_000_000 + int(arrays["region"][1])
    os.utime(path, (modified, modified))


def run_command(home, *arguments):
    env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    env |= {"PREFECT_HOME": home, "XDG_DATA_HOME": home}
    command = [Path(sys.executable).with_name("simshard"), *arguments]
    subprocess.run(command, cwd=BUILD_FOLDER, env=env, check=True)


def interrupted_epoch(dataset):
    loader = simshard.open_dataset(dataset)["train"].loader(**LOADER)
    loader.set_epoch(3)
    batches = iter(loader)
    given = [next(batches).runs for _ in range(2)]
    state = loader.state_dict()
    rest = [batch.runs for batch in batches]
    following = [batch.runs for batch in loader]
    return {"options": LOADER, "given": given, "state": state, "rest": rest, "next": following}


def without_owner(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    member.mtime = int(member.mtime)
    return member


def main(home):
    runs, spare, out = (BUILD_FOLDER / name for name in ("runs", "spare", "out"))
    BUILD_FOLDER.mkdir()
    runs.mkdir()
    spare.mkdir()
    (BUILD_FOLDER / "simshard.yaml").write_text(CONFIG)
    rows = [["run", *parameters_of(0)]]
    rows += [[f"run_{number:02d}", *parameters_of(number).values()] for number in range(17)]
    table = "".join(",".join(map(str, row)) + "\n" for row in rows)
    (BUILD_FOLDER / "parameters.csv").write_text(table, encoding="utf-8")

    for numbers in (range(11), range(11, 14)):
        for number in numbers:
            arrays = arrays_of(number)
            if number == 4:
                arrays["pressure"][-1, 5] = np.nan
            write_run(runs, number, arrays)
        run_command(home, "ingest")
    for number in range(14, 17):
        write_run(spare, number, arrays_of(number))
    write_run(spare, 2, arrays_of(102))

    packed = Path(shutil.copytree(BUILD_FOLDER, Path(home) / "packed"))
    expected = {
        "release": simshard.__version__,
        "runs": {
            name: [s.run for s in split] for name, split in simshard.open_dataset(out).items()
        },
        "loader": interrupted_epoch(out),
        "stored": shards_of(out),
    }
    shutil.copytree(spare, runs, dirs_exist_ok=True)
    run_command(home, "ingest")
    expected["grown"] = shards_of(out)
    run_command(home, "compact", "out")
    expected["compacted"] = shards_of(out)
    (packed / "expected.json").write_text(json.dumps(expected))

    with gzip.GzipFile(ARCHIVE, "wb", mtime=0) as file, tarfile.open(None, "w", file) as tar:
        for path in sorted(packed.iterdir()):
            tar.add(path, path.name, filter=without_owner)
    shutil.rmtree(BUILD_FOLDER)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
