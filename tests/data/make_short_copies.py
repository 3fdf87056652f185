"""Write short-copies.tar.xz, a dataset whose old versions are stored as short copies.

The archive stands for what users have on their disks, so it is never made again.
"""

import tarfile
import tempfile
from pathlib import Path

import numpy as np

from simshard.config.settings import Config
from simshard.flows.order import Tasks, run_stages
from simshard.maintenance.remove import remove
from simshard.model.handoffs import IngestOptions
from simshard.writing.workspace import workspace


def ingest(config, numbers):
    for number in numbers:
        np.savez(config.runs / f"run_{number}.npz", u=[number, number + 0.5])
    with workspace(config) as executor:
        run_stages(Tasks(), config, IngestOptions(), executor)


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


with tempfile.TemporaryDirectory() as scratch:
    runs, output = Path(scratch, "runs"), Path(scratch, "dataset")
    runs.mkdir()
    config = Config(runs=runs, output=output, workers=0, shard_samples=1)
    for numbers in (range(10), [10], [11]):
        ingest(config, numbers)
    remove(config, ["run_0"])
    for numbers in ([12], [13]):
        ingest(config, numbers)
    (output / ".simshard/settings.json").unlink()  # it has this machine's paths
    with tarfile.open(Path(__file__).with_name("short-copies.tar.xz"), "w:xz") as archive:
        archive.add(output, "dataset", filter=anonymous)
